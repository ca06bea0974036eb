/** A message from the daemon, which puts commands and flags between backticks. */
export function Words({ text }: { text: string }) {
  return <>{text.split(/`([^`\n]+)`/).map((part, n) => (n % 2 ? <code>{part}</code> : part))}</>;
}
