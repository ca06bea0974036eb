//! Generates the console's types from this crate's, and checks that its copy is current. Only tests compile this.

use crate::declarations::Types;
use crate::{Json, Object, event, extension, meta, wording};
use std::path::Path;
use ts_rs::{Config, TS};

const UPDATE: &str = "UPDATE_TYPES=1 cargo test -p acpd-wire --lib typescript";

macro_rules! raw_types {
    ($($rust:ty = $typescript:literal;)*) => {$(
        impl TS for $rust {
            type WithoutGenerics = Self;
            type OptionInnerType = Self;

            fn name(_: &Config) -> String {
                $typescript.into()
            }

            fn inline(config: &Config) -> String {
                Self::name(config)
            }

            fn inline_flattened(config: &Config) -> String {
                Self::name(config)
            }
        }
    )*};
}

raw_types! {
    Json = "unknown";
    Object = "Record<string, unknown>";
}

fn table(name: &str, rows: Vec<(&str, String)>) -> String {
    let rows: String = rows.iter().map(|(key, value)| format!("  '{key}': {value};\n")).collect();
    format!("export interface {name} {{\n{rows}}}\n")
}

fn generate() -> String {
    let mut types = Types::new();
    let mut parts = vec![
        format!(
            "// Generated from crates/acpd-wire by `{UPDATE}`. Do not edit.\nimport type * as acp from './acp.ts';\n"
        ),
        table("Methods", extension::describe_methods(&mut types)),
        table("Notifications", extension::describe_notifications(&mut types)),
        table("Events", event::describe_events(&mut types)),
        format!("export const DECISION_WORDS = {:#};\n", serde_json::json!(wording::WORDS)),
    ];
    types.add::<event::RequestRef>();
    types.add::<crate::changes::DeletionMeta>();
    types.add::<crate::hub::HostList>();
    types.add::<meta::InitializeMeta>();
    types.add::<meta::InitializeResultMeta>();
    types.add::<meta::PromptMeta>();
    types.add::<meta::VoteMeta>();
    types.add::<meta::SetupMeta>();
    types.add::<meta::ResumeMeta>();
    types.add::<meta::SetupResultMeta>();
    parts.extend(types.into_declarations());
    parts.join("\n").lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[test]
fn the_consoles_types_are_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../console/src/api/wire.ts");
    if std::env::var_os("UPDATE_TYPES").is_some() {
        std::fs::write(&path, generate()).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).is_ok_and(|text| text == generate());
    assert!(is_current, "console/src/api/wire.ts is stale. Run `{UPDATE}`, and then `console/check --write`.");
}
