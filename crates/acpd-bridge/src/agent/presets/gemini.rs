//! Gemini CLI.

use super::AgentSpec;
use super::known::Preset;
use super::needs::Needs;
use acpd_process::sandbox::Access;
use acpd_wire::{Json, Object, RpcError};
use std::path::Path;

pub(super) const PRESET: Preset = Preset {
    name: "gemini",
    program: "gemini",
    arguments: &["--acp"],
    packages: &["@google/gemini-cli"],
    agent_info: Some("gemini-cli"),
    asking_modes: &["default", "plan"],
    sign_in_hint: "On the daemon's machine, run `gemini` and then `/auth`, or start acpd with GEMINI_API_KEY set.",
    // Otherwise it starts a second copy of itself, which doubles its memory and start-up time.
    env: |_, _| vec![("GEMINI_CLI_NO_RELAUNCH", "true".into())],
    own_mode: |spec| spec.approval_mode_flag().map(|mode| mode.replace("auto_edit", "autoEdit")),
    needs,
    idle_hosts: "play.googleapis.com www.googleapis.com",
};

fn needs(spec: &AgentSpec, _: &Path, needs: &mut Needs) {
    let home = spec.expanded(spec.variable("GEMINI_CLI_HOME").as_deref().unwrap_or("~")).join(".gemini");
    needs.places.push((home.clone(), Access::Private));
    needs.settings(&home, "settings.json .env GEMINI.md google_accounts.json gemini-credentials.json installation_id");
    needs.settings(&home, "trustedFolders.json agents commands extensions policies skills");
    needs.follow(&home.join(".env"));
    needs.logins.push(home.join("oauth_creds.json"));
    // Its records lie among notes and programs that an unconfined start would use, so the sandbox keeps its own.
    needs.places.push((home.join("tmp/bin"), Access::Read));
    needs.inherit("GEMINI_* GOOGLE_API_KEY GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_PROJECT_ID GOOGLE_CLOUD_LOCATION");
    needs.inherit("GOOGLE_GENAI_* GOOGLE_GEMINI_BASE_URL GOOGLE_VERTEX_BASE_URL NO_BROWSER");
    // Its own sandbox is a container, whose engine is out of reach.
    needs.set("GEMINI_SANDBOX", "false");
    needs.reach("generativelanguage.googleapis.com cloudcode-pa.googleapis.com");
    reach_vertex(spec.variable("GOOGLE_CLOUD_LOCATION"), needs);
}

pub(super) fn reach_vertex(region: Option<String>, needs: &mut Needs) {
    needs.reach("oauth2.googleapis.com aiplatform.googleapis.com");
    region.iter().for_each(|region| needs.reach(&format!("{region}-aiplatform.googleapis.com")));
}

/// It reads a file before it writes it, and gives up on any error, so it could never create one.
pub(super) fn empty_if_missing(error: RpcError) -> Result<Json, RpcError> {
    if error.code == RpcError::NOT_FOUND { Ok(Object::default().with("content", "").into()) } else { Err(error) }
}

/// It stores only which method was chosen. A key or a gateway stays in its memory.
pub(super) fn carries_a_secret(sign_in: &Json) -> bool {
    let meta = sign_in.fields().child("_meta");
    meta.raw("api-key").or(meta.raw("gateway")).is_some()
}

/// It announces a change of mode only as a piece of its reply.
pub(super) fn mode_in_chunk(update: &str) -> Option<String> {
    const MARK: &str = "[MODE_UPDATE] ";
    let update = Object::parse(update.contains(MARK).then_some(update)?);
    let text = update.child("content").string("text")?;
    text.strip_prefix(MARK).filter(|mode| mode.chars().all(char::is_alphanumeric)).map(str::to_owned)
}

/// acpd does not trust a folder on anyone's behalf, since Gemini would then run the hooks and servers that it names.
pub(super) fn remedy(error: &RpcError) -> Option<&'static str> {
    error.cause().contains("untrusted folder").then_some(
        "On the daemon's machine, run `gemini` in that folder and trust it, or start acpd with \
         GEMINI_CLI_TRUST_WORKSPACE=true to trust every folder.",
    )
}
