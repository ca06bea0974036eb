//! A keeper gives its program each line once, whole and in order, whatever bytes the line holds, and drops those
//! whose number their lane has passed. The program is `cat`.

#![no_main]

use acpd_fuzz::{RUNTIME, SCRATCH};
use acpd_process::ChildProcesses;
use acpd_process::channel::{Channel, ChannelFactory, Launch, Once, Stop};
use arbitrary::Arbitrary;
use bytes::BytesMut;
use std::collections::HashMap;

#[derive(Arbitrary, Debug)]
struct Line<'a> {
    /// Its lane and its number.
    once: Option<(bool, u64)>,
    repeats: u8,
    bytes: &'a [u8],
}

libfuzzer_sys::fuzz_target!(|lines: Vec<Line>| {
    RUNTIME.block_on(async {
        let launch = Launch { command: vec!["cat".into()], cwd: SCRATCH.clone(), ..Launch::default() };
        let Channel { mut input, mut output, control, .. } = ChildProcesses::new().open(launch).await.unwrap();
        let (mut expected, mut highest, mut echoed) = (Vec::<u8>::new(), HashMap::new(), BytesMut::with_capacity(1024));
        let send = async {
            for Line { once, repeats, bytes } in lines {
                let line = [bytes.repeat(repeats.into()), b"\n".into()].concat();
                if once.is_none_or(|(lane, number)| highest.get(&lane) < Some(&number)) {
                    highest.extend(once);
                    expected.extend(&line);
                }
                let once = once.map(|(lane, number)| Once { lane: lane.to_string(), number });
                input.send(line.into(), once).await.unwrap();
            }
            control.stop(Stop::Graceful);
        };
        let receive = async {
            while output.read(&mut echoed).await.unwrap() > 0 {
                echoed.reserve(64 * 1024);
            }
        };
        tokio::join!(send, receive);
        assert!(echoed[..] == expected[..], "{} bytes came of {}", echoed.len(), expected.len());
        control.gone().await;
    });
});
