// Agents offer modes, models and other options in three overlapping ways. The console shows one list.
import type { ConfigOption, ConfigValue } from '../api/acp.ts';
import type { SettingMethod } from '../api/protocol.ts';
import type { SessionDetails } from '../api/wire.ts';

export interface Setting {
  /** `mode`, `model`, or an option's own id. */
  id: string;
  label: string;
  current: string;
  values: ConfigValue[];
  /** The method and params that choose a value. */
  request(value: string): [SettingMethod, Record<string, unknown>];
}

const LABELS = new Map([
  ['mode', 'Mode'],
  ['model', 'Model'],
]);
const SWITCH = [
  { value: 'true', name: 'On' },
  { value: 'false', name: 'Off' },
];

/** The mode and the model sit by the message box. */
export const isPrimary = (setting: Setting): boolean => LABELS.has(setting.id);

function fromConfig(option: ConfigOption, all: ConfigOption[]): Setting {
  const first = all.find((other) => other.category === option.category) === option;
  const id = first && option.category && LABELS.has(option.category) ? option.category : option.id;
  const isSwitch = option.type === 'boolean';
  return {
    id,
    label: LABELS.get(id) ?? option.name,
    current: String(option.currentValue),
    values: isSwitch ? SWITCH : (option.options ?? []).flatMap((entry) => ('options' in entry ? entry.options : entry)),
    request: (value) => [
      'session/set_config_option',
      isSwitch ? { configId: option.id, type: 'boolean', value: value === 'true' } : { configId: option.id, value },
    ],
  };
}

export function settingsOf({ modes, models, configOptions = [] }: SessionDetails): Setting[] {
  const settings = configOptions.map((option) => fromConfig(option, configOptions));
  const lacks = (id: string): boolean => !settings.some((setting) => setting.id === id);
  if (modes && lacks('mode')) {
    const values = (modes.availableModes ?? []).map(({ id, name }) => ({ value: id, name }));
    const request: Setting['request'] = (modeId) => ['session/set_mode', { modeId }];
    settings.push({ id: 'mode', label: 'Mode', current: modes.currentModeId, values, request });
  }
  if (models && lacks('model')) {
    const values = (models.availableModels ?? []).map(({ modelId, name }) => ({ value: modelId, name }));
    const request: Setting['request'] = (modelId) => ['session/set_model', { modelId }];
    settings.push({ id: 'model', label: 'Model', current: models.currentModelId, values, request });
  }
  const modeFirst = (a: Setting, b: Setting): number => Number(b.id === 'mode') - Number(a.id === 'mode');
  return settings.filter((setting) => setting.values.length > 0).toSorted(modeFirst);
}
