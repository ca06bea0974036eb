// The Rust tests check docs/protocol.md against a list of ACP's names. This keeps that list true to the schema.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

interface Definition {
  'x-method'?: string;
  oneOf?: { properties: { sessionUpdate: { const: string } } }[];
}

const read = (path: string): string => readFileSync(new URL(path, import.meta.url), 'utf8');

test('the list of methods and update kinds is that of the ACP v1 schema', () => {
  const schema = read('../node_modules/@agentclientprotocol/sdk/schema/v1/schema.unstable.json');
  const definitions: Record<string, Definition> = JSON.parse(schema).$defs;
  const methods = Object.values(definitions).flatMap((definition) => definition['x-method'] ?? []);
  const kinds = (definitions.SessionUpdate.oneOf ?? []).map((update) => update.properties.sessionUpdate.const);
  const listed = read('../../crates/acpd-testkit/tests/protocol/acp-v1-names.txt').trim().split('\n');
  assert.deepEqual(listed, [...new Set([...methods, ...kinds])].sort());
});
