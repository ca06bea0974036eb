import type { Block } from '../api/acp.ts';
import { connectionTo } from '../state/connection.ts';

export type Image = Block & { type: 'image' };

/** What models take. A phone's photo is several times this. */
const LONGEST_SIDE = 2000;
const LARGEST_BYTES = 3 * 1024 * 1024;
const MODEL_TYPES = new Set(['image/png', 'image/jpeg', 'image/gif', 'image/webp']);

async function fitted(file: Blob): Promise<Blob> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error('That file is not an image that this browser can read.');
  });
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  if (scale === 1 && file.size <= LARGEST_BYTES && MODEL_TYPES.has(file.type)) return file;
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = canvas.getContext('2d');
  if (!context) return file;
  context.fillStyle = 'white';
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: 'image/jpeg', quality: 0.9 });
}

export async function readImage(file: Blob): Promise<Image> {
  const blob = await fitted(file);
  const reader = new FileReader();
  await new Promise((resolve) => {
    reader.addEventListener('loadend', resolve);
    reader.readAsDataURL(blob);
  });
  return { type: 'image', mimeType: blob.type, data: String(reader.result).replace(/^.*?,/, '') };
}

/** An agent that cannot be asked gets the benefit of the doubt. */
export async function takesImages(agent: string, cwd: string, host?: string | null): Promise<boolean> {
  type Hello = { agentCapabilities?: { promptCapabilities?: { image?: boolean } } };
  const hello: Hello | undefined = await connectionTo(host)
    .call('_acpd/agent/start', { agent, cwd })
    .catch(() => undefined);
  return !hello || hello.agentCapabilities?.promptCapabilities?.image === true;
}
