//! An ACP v1 agent with no model behind it: the text of a prompt says what to do.
//!
//! It runs as a process, `script-agent [CONFIG_JSON | DIRECTORY]` (or with that argument in `$SCRIPT_AGENT`), or
//! [`in_memory`]. [`Config`] says what it offers and how it misbehaves. Given a [`Store`] directory, it also keeps
//! its sessions and a journal there, and refuses sessions that it does not know.
//!
//! # Scripts
//!
//! A script is steps joined by ` ;; `. A prompt's last text block is one, and so are the hooks in [`Config`].
//! A cancel skips the remaining steps. In every step, `$SESSION`, `$CWD`, `$ID` (of the request being handled),
//! `$REQUEST` (the id of the last request sent) and the string fields of answers so far (`$terminalId`) are filled in.
//!
//! | Output | |
//! |---|---|
//! | `echo TEXT` | one message chunk |
//! | `flood N BYTES`, `big BYTES` | N numbered chunks (or one), in 64 KiB writes |
//! | `pace N RATE` | N numbered, timestamped 64-byte chunks at RATE a second, one write each |
//! | `recite RATE PATH` | a file's text in chunks of 4 to 16 bytes, at uneven times and about RATE a second |
//! | `mix N [FIRST]` | N chunks numbered from FIRST, each followed by a tool call, diff or plan like a real agent's |
//! | `play N FILE` | the same with the updates in a recording, after its command lists |
//! | `commands` | a command list of 563 KB, as Qwen Code sends |
//! | `update JSON`, `notify METHOD JSON` | any update or notification |
//! | `raw TEXT`, `hex HEX`, `fill BYTES` | a line as it is; any bytes; that many `x` with no newline |
//! | `cat PATH` | a file's bytes, with the variables in its first 200 filled in |
//! | `stderr TEXT`, `noise [stdout\|stderr [BYTES]]` | a line on stderr; junk on either or both, then a chunk |
//! | `cork` | holds the rest of the script's output back for a single write |
//!
//! | Requests | The answer is echoed as `result JSON` or `error JSON` |
//! |---|---|
//! | `ask [JSON]` | a permission request (`allow`, `reject`); JSON is merged into its parameters |
//! | `read PATH`, `write PATH TEXT` | `fs/read_text_file`, `fs/write_text_file` |
//! | `request METHOD JSON` | any request; it gets a `sessionId` unless JSON sets that to `null` |
//! | `post STEP`, `collect` | sends one of the above without waiting; waits for all that were posted |
//!
//! | Flow | |
//! |---|---|
//! | `gate NAME`, `sleep MS`, `hang` | waits for [`Store::open_gate`], for the time, or only for a cancel |
//! | `deaf` | ignores cancels from here on |
//! | `busy` | starts on no other request until this script ends |
//! | `freeze` | never reads its input again |
//! | `repeat N STEP` | with `$N` counting from 0 |
//! | `end [STOP_REASON]`, `result JSON`, `fail CODE [MESSAGE]` | replies now; later steps come after the reply |
//! | `limit MS` | fails with a usage limit that is reset after that time |
//! | `usual [JSON]` | in a hook, likewise after the usual handling; JSON replaces its result |
//! | `exit CODE`, `crash` | exits; one chunk, then exits with 1 |
//!
//! | State | |
//! |---|---|
//! | `recall` | echoes the session's earlier prompts as a JSON array |
//! | `state` | echoes `{pid, sessionId, mode, model, options, setup, prompt}`; `setup` is the parameters of new or load |
//! | `pid`, `env NAME` | echoes it |
//! | `mode ID` | changes its own mode, and says so |
//! | `forget` | loses the session until it is loaded or resumed |
//! | `run COMMAND`, `spawn COMMAND` | `sh -c`: echoes `exit CODE OUTPUT`; or leaves it on the agent's stdout and echoes its pid |
//! | `stubborn [setsid]` | spawns a child that ignores SIGTERM, in a Unix session of its own if asked; echoes its pid |
//!
//! A numbered chunk's text is `~SEQ:NS:xxx;`, where NS is `CLOCK_MONOTONIC` or 0.

mod agent;
mod chunks;
mod config;
mod host;
mod methods;
mod steps;
mod store;

pub use config::Config;
pub use host::{Ended, in_memory, main};
pub use store::Store;
