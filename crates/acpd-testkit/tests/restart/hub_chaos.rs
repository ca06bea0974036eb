//! The chaos load through HAProxy and two replicas of a hub, while replicas, hosts' daemons and PostgreSQL are killed.
//!
//! It needs root, HAProxy and PostgreSQL. `CHAOS_KILLS` sets the number of kills, and `CHAOS_SEED` who is killed when.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod hub_network;
#[allow(dead_code, reason = "the soak's clients are there too")]
mod load;

use acpd_testkit::{Daemon, Endpoint, Postgres, Transport, acpd_binary, eventually, hub};
use futures_util::future::join_all;
use hub_network::{BALANCER, Balancer, HUB_ADDRESS, Machine};
use load::steerer::Steerer;
use load::{Run, allow, editor, is_turn_end, rest, setting};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::sleep;

const HOSTS: [&str; 3] = ["laptop", "desktop", "server"];

/// All that can be killed. A victim's number is its place among the daemons, or is past them for the database.
struct Cluster {
    /// The two replicas, and then the hosts.
    daemons: Vec<Daemon>,
    database: Postgres,
    dead: BTreeSet<usize>,
}

impl Cluster {
    const DATABASE: usize = 2 + HOSTS.len();

    async fn kill(&mut self, victim: usize) {
        assert!(self.dead.insert(victim));
        match self.daemons.get_mut(victim) {
            Some(daemon) => daemon.kill().await,
            None => self.database.kill().await,
        }
    }

    /// The database comes first, since a replica does not start without it.
    async fn revive(&mut self) {
        while let Some(victim) = self.dead.pop_last() {
            match self.daemons.get_mut(victim) {
                Some(daemon) => daemon.start_again().await,
                None => self.database.start_again().await,
            }
        }
    }
}

/// Each round kills everything once, in a random order. A third of the victims are still dead at the next kill.
async fn kill(cluster: &mut Cluster, runs: &[Run], ways: &[Endpoint], kills: u64) {
    let (mut left, mut counts) = (Vec::new(), [0; Cluster::DATABASE + 1]);
    for kill in 0..kills {
        let roll = |what: &str, below| runs[0].random((kill, what), below);
        if left.is_empty() {
            cluster.revive().await;
            join_all(runs.iter().map(Run::await_progress)).await;
            left.extend(0..=Cluster::DATABASE);
        }
        sleep(Duration::from_millis(roll("life", 400))).await;
        let victim = left.swap_remove(roll("victim", left.len() as u64) as usize);
        cluster.kill(victim).await;
        counts[victim] += 1;
        if roll("overlap", 3) > 0 {
            sleep(Duration::from_millis(roll("death", 300))).await;
            cluster.revive().await;
            // Otherwise most kills would meet a hub that carries nothing.
            join_all(ways.iter().map(answers)).await;
        }
    }
    cluster.revive().await;
    join_all(runs.iter().map(Run::await_progress)).await;
    runs.iter().for_each(Run::finish);
    println!("Kills of the replicas {:?}, the hosts {:?} and the database {}", &counts[..2], &counts[2..5], counts[5]);
}

async fn answers(way: &Endpoint) {
    let ask = || way.request("GET", "/acpd/me").send();
    eventually("a host to answer", async || ask().await.is_ok_and(|answer| answer.status() == 200)).await;
}

async fn work(run: &Run, way: &Endpoint, connect: tokio::process::Command, steerer: &mut Steerer<'_>) {
    ["editor", "script", "visitor", "steerer"].into_iter().for_each(|name| run.note_progress(name));
    tokio::join!(
        editor::drive(run, "editor", connect),
        rest::stay(run, "script", way),
        rest::visit(run, "visitor", way),
        steerer.drive("steerer"),
    );
}

/// The id, title and state of each session in a list, if it is one of `host`'s.
async fn listed(at: &Endpoint, host: Value) -> BTreeSet<String> {
    let (mut client, mut query, mut all) = (at.acp(Transport::WebSocket).await, json!({}), BTreeSet::new());
    loop {
        let mut page = client.ok("_acpd/session/list", query).await;
        let own = page["sessions"].as_array().unwrap().iter().filter(|session| session["host"] == host);
        all.extend(own.map(|it| json!([it["sessionId"], it["title"], it["state"], it["offline"]]).to_string()));
        query = json!({"cursor": page["nextCursor"].take()});
        if query["cursor"].is_null() {
            return all;
        }
    }
}

#[tokio::test]
async fn nothing_is_lost_or_doubled_whichever_part_is_killed() {
    hub_network::isolate().await;
    let (database, public_url) = (Postgres::start().await, format!("https://{HUB_ADDRESS}"));
    let replica = || Daemon::builder().hub().args(["--database", &database.url, "--public-url", &public_url]).start();
    let mut daemons = join_all([replica(), replica()]).await;
    let balancer = Balancer::start([daemons[0].address(), daemons[1].address()]).await;
    let (front, machines) =
        (daemons[0].at(&format!("http://{BALANCER}")), join_all((0..HOSTS.len()).map(Machine::new)).await);

    let (mut ways, mut editors, acpd) = (Vec::new(), Vec::new(), acpd_binary());
    for ((name, machine), transport) in HOSTS.into_iter().zip(&machines).zip(["websocket", "http", "websocket"]) {
        let host = Daemon::builder().program(&[&machine.enter[0], &machine.enter[1], acpd.to_str().unwrap()]);
        let host = host.without("--adopt-window-ms").agent(json!({"steering": true}));
        let host = host.file("ca.pem", &balancer.certificate).start().await;
        let knock = TcpStream::connect((machine.address.as_str(), host.port())).await;
        assert_eq!(knock.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        let code = hub::invite(&front, name).await;
        let joined = host.run_as_owner(&["hub", "join", &public_url, &code, "--ca-cert", "$ROOT/ca.pem"]).await;
        assert!(joined.status.success(), "{joined:?}");
        let way = hub::through(&front, name).with_workspace(&host.workspace);
        editors.push(host.command(&["connect", &way.url, "--transport", transport]));
        ways.push(way);
        daemons.push(host);
    }

    let seed = setting("CHAOS_SEED", 1) * HOSTS.len() as u64;
    let runs = Vec::from_iter((seed..).take(HOSTS.len()).map(|seed| Run::new(seed, Duration::ZERO, 20).behind_a_hub()));
    let mut steerers = join_all(runs.iter().zip(&ways).map(|(run, way)| Steerer::begin(run, way))).await;
    let mut cluster = Cluster { daemons, database, dead: BTreeSet::new() };
    let loads = runs.iter().zip(&ways).zip(editors).zip(&mut steerers);
    tokio::join!(
        join_all(loads.map(|(((run, way), editor), steerer)| work(run, way, editor, steerer))),
        kill(&mut cluster, &runs, &ways, setting("CHAOS_KILLS", 6)),
    );

    for ((number, host), steerer) in cluster.daemons[2..].iter().enumerate().zip(steerers) {
        let (name, way) = (HOSTS[number], &ways[number]);
        runs[number].audit_the_agent(host, Some(&steerer.session));
        steerer.audit(way, &host.agent).await;
        assert_eq!(host.agent.received("$start").len(), 1);
        let agree = async || listed(&front, json!(name)).await == listed(way, Value::Null).await;
        eventually("the hub's list to agree with the host's", agree).await;
    }
}
