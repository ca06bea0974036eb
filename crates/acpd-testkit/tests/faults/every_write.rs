//! The property: whichever of a command's writes fails, after `kill -9` an acknowledged command holds and a refused
//! one has left no trace, except that a cancel or a close still stops the turn.

use crate::commands::Command;
use crate::state::{Agent, State};
use crate::world::World;
use acpd_testkit::disk::{Call, Kind, Verdict};
use acpd_testkit::{Disk, Fault, eventually};
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// No command makes this many calls. It ends a test whose daemon never stops writing.
const MAX_POINTS: usize = 100;

async fn check(command: Command) {
    let seed = std::env::var("FAULTS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed + command as u64), ..Config::default() });
    // A write that lacks only its last byte looks most like a whole one.
    let shares = prop_oneof![Just(1.0), 0.0..1.0];
    let (mut world, mut cases, mut refusals) = (World::start().await, 0, 0);
    for point in 0..MAX_POINTS {
        // The call fails once, and from then on. The seed picks which of the two follows a short write; on a log, each
        // is tried both ways.
        let short_lasts = any::<bool>().new_tree(&mut random).unwrap().current();
        let mut ways = vec![(false, !short_lasts), (true, short_lasts)];
        while let Some((short, lasts)) = ways.pop() {
            let share = short.then(|| shares.new_tree(&mut random).unwrap().current());
            let fault = Fault { after: point, lasts, share, ..Fault::all(&[Kind::Write, Kind::Tidy, Kind::Sync]) };
            let (calls, was_refused) = try_once(&mut world, command, &fault).await;
            (cases, refusals) = (cases + 1, refusals + usize::from(was_refused));
            let Some(call) = calls.get(point) else {
                assert!(refusals > 0, "{command:?} was never refused, in {point} points");
                return println!("{command:?}: {point} points, {cases} cases, {refusals} refused");
            };
            if lasts == short_lasts && matches!(call.verdict, Verdict::Short(_)) && call.path.ends_with(".jsonl") {
                ways.extend([(false, short_lasts), (true, !short_lasts)]);
            }
        }
    }
    panic!("{command:?} makes more than {MAX_POINTS} calls");
}

/// Gives the calls that the fault counted, and whether the command was refused.
async fn try_once(world: &mut World, command: Command, fault: &Fault) -> (Vec<Call>, bool) {
    world.begin(command.given()).await;
    let (before, disk) = (State::of(world).await, Disk::of(&world.daemon));
    disk.fail(fault);
    let outcome = command.send(world).await;
    let calls = disk.calls();
    let case = format!("{command:?} gave {outcome:?} under {fault:?}, after {calls:?}");
    let has_failed = calls.iter().any(|call| call.verdict == Verdict::Fail);
    assert!(outcome.is_ok() || has_failed, "refused with no cause: {case}");

    let expected = match outcome {
        Ok(()) => command.applied_to(&before),
        Err(_) if command.always_stops_the_turn() => {
            eventually(&format!("the cancel: {case}"), async || Agent::of(world).was_cancelled).await;
            Command::CancelRunning.applied_to(&before)
        }
        Err(_) => {
            // For safety, a token stops working at once even if its end cannot be stored.
            let live = State { token_works: before.token_works && command != Command::RevokeToken, ..before.clone() };
            live.is_reached(world, &format!("before the kill: {case}")).await;
            if !fault.lasts {
                // A command that was only put off would take effect now.
                world.catch_up().await;
            }
            before.clone()
        }
    };
    world.daemon.kill().await;
    disk.mend();
    world.start_again().await;
    world.catch_up().await;
    expected.is_reached(world, &format!("after the kill: {case}")).await;

    // A refusal has used up no id, key or name, and a key that was acknowledged is remembered.
    if outcome.is_err() && !command.always_stops_the_turn() || command.has_key() {
        assert_eq!(command.send(world).await, Ok(()), "the repeat: {case}");
        command.applied_to(&before).is_reached(world, &format!("after the repeat: {case}")).await;
    }
    (calls, outcome.is_err())
}

macro_rules! tests {
    ($($name:ident: $command:ident,)*) => {
        $(#[tokio::test]
        async fn $name() {
            check(Command::$command).await;
        })*
    };
}

tests! {
    create: Create,
    create_over_rest: CreateOverRest,
    create_with_an_id: CreateWithId,
    create_with_a_key: CreateWithKey,
    fork: Fork,
    import: Import,
    import_over_rest: ImportOverRest,
    prompt: Prompt,
    prompt_a_sleeping_session: PromptAsleep,
    prompt_behind_another: PromptQueued,
    prompt_with_a_key: PromptWithKey,
    vote: Vote,
    deny: Deny,
    abort: Abort,
    cancel_the_running_turn: CancelRunning,
    cancel_a_queued_prompt: CancelQueued,
    close: Close,
    reopen: Reopen,
    reopen_over_rest: ReopenOverRest,
    archive: Archive,
    unarchive: Unarchive,
    rename: Rename,
    set_mode: SetMode,
    set_model: SetModel,
    attach: Attach,
    detach: Detach,
    delete: Delete,
    add_a_workspace: AddWorkspace,
    remove_a_workspace: RemoveWorkspace,
    create_a_token: CreateToken,
    revoke_a_token: RevokeToken,
}
