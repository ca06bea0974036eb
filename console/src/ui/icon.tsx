const PATHS = {
  back: 'M15 5l-7 7 7 7',
  next: 'M9 5l7 7-7 7',
  down: 'M12 5v14M6 13l6 6 6-6',
  send: 'M12 19V5M6 11l6-6 6 6',
  first: 'M6 4h12M12 20V9M7 14l5-5 5 5',
  clock: 'M20 12a8 8 0 11-16 0 8 8 0 0116 0zM12 7.5V12l3 2',
  stop: 'M8 8h8v8H8zM10 10h4v4h-4z',
  plus: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6L6 18',
  check: 'M5 12.5l4.5 4.5L19 7.5',
  more: 'M5 11.5v1M12 11.5v1M19 11.5v1',
  search: 'M17 10.5a6.5 6.5 0 11-13 0 6.5 6.5 0 0113 0zM15.5 15.5L20 20',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  image: 'M4 5h16v14H4zM4 16l5-5 4 4 2.5-2.5L20 17M15.5 9h.01',
  bell: 'M6 16v-5a6 6 0 0112 0v5l1.5 2h-15zM10 21h4',
  leave: 'M10 4H5v16h5M15 8l4 4-4 4M19 12H9',
  eye: 'M2.5 12S6 6 12 6s9.5 6 9.5 6-3.5 6-9.5 6-9.5-6-9.5-6zM14 12a2 2 0 11-4 0 2 2 0 014 0z',
  file: 'M6 3h8l4 4v14H6zM9.5 12h5M9.5 16h5',
  edit: 'M4 20l1-4.5L16 4.5 19.5 8l-11 11zM13.5 7l3.5 3.5',
  terminal: 'M5 7l5 5-5 5M12 17h7',
  globe: 'M21 12a9 9 0 11-18 0 9 9 0 0118 0zM3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18z',
  thought: 'M9.5 20h5M9 16.5c0-2.5-3-3.5-3-7a6 6 0 0112 0c0 3.5-3 4.5-3 7z',
  tool: 'M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9',
  circle: 'M19 12a7 7 0 11-14 0 7 7 0 0114 0z',
  spinner: 'M19 12a7 7 0 11-7-7',
};

export type IconName = keyof typeof PATHS;

/** With no label it is decoration. */
export function Icon({ name, label }: { name: IconName; label?: string }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" role="img" aria-label={label} aria-hidden={!label}>
      <path d={PATHS[name]} />
    </svg>
  );
}

interface ButtonProps {
  icon: IconName;
  label: string;
  class?: string;
  onClick?(): void;
  disabled?: boolean;
  popovertarget?: string;
  'aria-disabled'?: boolean;
}

export function IconButton({ icon, label, class: look = '', ...rest }: ButtonProps) {
  return (
    <button type="button" class={`icon-button ${look}`} aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
