//! Every route and method, against every role, and against those who are confined to one session.
//!
//! Each row begins with the lowest role that may make the call. A `+` says that being confined does not forbid it.
//! No token has the rank `owner`, which takes the Unix socket.

use crate::support::*;
use acpd_testkit::{Acp, Daemon, Endpoint, Reply, Transport};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;

const ROLES: [&str; 4] = ["viewer", "approver", "operator", "admin"];

/// The lowest role, the method and its parameters besides `sessionId` and `cwd`.
const METHODS: &str = r#"
viewer+ initialize
viewer+ session/list
viewer+ session/load
viewer+ session/resume
viewer+ session/close
viewer+ session/status
viewer auth/status
viewer authentication/status
viewer quota/status
viewer _qwen/notify
viewer+ _acpd/status
viewer+ _acpd/session/list
viewer+ _acpd/session/watch
viewer+ _acpd/search {"query":"word"}
viewer+ _acpd/session/get
viewer+ _acpd/session/history
viewer _acpd/agent/sessions
approver+ session/permission {"requestId": "none", "outcome": {"outcome": "selected", "optionId": "allow"}}
operator session/new
operator session/fork
operator session/prompt {"prompt": [{"type": "text", "text": "echo a"}]}
operator session\/prompt {"prompt": [{"type": "text", "text": "echo a"}]}
operator _session/steering {"prompt": [{"type": "text", "text": "echo a"}]}
operator session/cancel
operator session/delete
operator session/set_mode {"modeId": "plan"}
operator session/set_model {"modelId": "b"}
operator session/set_config_option {"configId": "mode", "value": "plan"}
operator session/set_title {"title": "a"}
operator session/archive
operator session/unarchive
operator _other/unknown
operator $/cancel_request
operator session/update
operator session/request_permission
operator elicitation/create
operator elicitation/complete
operator fs/read_text_file
operator fs/write_text_file
approver+ _acpd/changes/list
approver+ _acpd/changes/diff
operator _acpd/changes/undo
operator _acpd/changes/redo
operator _acpd/changes/commit {"message": "a"}
operator _acpd/changes/merge
operator _acpd/network/allow {"host": "example.com"}
operator _acpd/worktree/list
operator _acpd/worktree/prune
operator _acpd/share/create
operator _acpd/share/list
operator _acpd/share/revoke {"shareId": "none"}
operator _acpd/agent/start
operator _acpd/session/cancel
operator _acpd/session/end
viewer _acpd/sandbox/status
viewer _acpd/queue/get {"promptId": "none"}
operator _acpd/queue/edit {"promptId": "none", "text": "a"}
operator _acpd/queue/first {"promptId": "none"}
operator _acpd/queue/remove {"promptId": "none"}
admin authenticate {"methodId": "a"}
admin logout
admin auth/login
admin auth/logout
viewer+ _qwen/health
viewer _qwen/capabilities
viewer+ _qwen/session/detach
viewer+ _qwen/session/heartbeat
viewer _qwen/session/context
viewer _qwen/session/context_usage
viewer _qwen/session/supported_commands
viewer _qwen/session/tasks
viewer _qwen/workspace/list
operator _qwen/workspace/mcp
operator _qwen/workspace/mcp/tools {"serverName": "a"}
operator _qwen/workspace/skills
operator _qwen/workspace/providers
operator _qwen/workspace/tools
operator _qwen/workspace/env
operator _qwen/workspace/preflight
operator _qwen/session/set_model {"modelId": "b"}
operator _qwen/session/update_metadata {"metadata": {"displayName": "a"}}
operator _qwen/session/recap
operator _qwen/session/btw {"question": "a"}
operator _qwen/session/shell {"command": "true"}
operator _qwen/file/read {"path": "a.txt"}
operator _qwen/file/read_bytes {"path": "a.txt"}
operator _qwen/file/stat {"path": "a.txt"}
operator _qwen/file/list {"path": "."}
operator _qwen/file/glob {"pattern": "*"}
admin _qwen/workspace/restart_mcp_server {"serverName": "a"}
admin _qwen/workspace/mcp/servers/add {"name": "a", "config": {"command": "true"}}
admin _qwen/workspace/mcp/servers/remove {"name": "a"}
admin _qwen/workspace/set_tool_enabled {"toolName": "a", "enabled": false}
"#;

/// The lowest role, the method, the route as `/openapi.json` has it, and its body.
const ROUTES: &str = r#"
viewer+ GET /health
viewer GET /capabilities
viewer+ POST /session/{id}/load
viewer+ POST /session/{id}/resume
viewer+ POST /session/{id}/heartbeat
viewer+ POST /session/{id}/detach
viewer+ GET /session/{id}/events
viewer+ GET /session/{id}/status
viewer+ GET /session/{id}/pending-prompts
viewer+ GET /session/{id}/mid-turn-messages
viewer+ GET /session/{id}/transcript
viewer+ GET /session/{id}/export
viewer GET /session/{id}/context
viewer GET /session/{id}/context-usage
viewer GET /session/{id}/supported-commands
viewer GET /session/{id}/tasks
viewer GET /session/{id}/stats
viewer GET /workspace/{workspace}/sessions
operator GET /workspace/mcp
operator GET /workspace/mcp/{server}/tools
operator GET /workspace/skills
operator GET /workspace/providers
operator GET /workspace/tools
operator GET /workspace/env
operator GET /workspace/preflight
viewer GET /workspace/acp/status
approver+ POST /session/{id}/permission/{requestId} {"outcome": {"outcome": "selected", "optionId": "allow"}}
approver+ POST /permission/{requestId} {"outcome": {"outcome": "selected", "optionId": "allow"}}
operator POST /session {"sessionScope": "thread"}
operator POST /session/{id}/load {"approvalMode": "plan"}
operator DELETE /session/{id}
operator POST /session/{id}/prompt {"prompt": [{"type": "text", "text": "echo a"}]}
operator POST /session/{id}/cancel
operator DELETE /session/{id}/pending-prompts/{promptId}
operator POST /session/{id}/mid-turn-message {"message": "a"}
operator DELETE /session/{id}/mid-turn-messages/{messageId}
operator POST /session/{id}/model {"modelId": "b"}
operator POST /session/{id}/approval-mode {"mode": "plan"}
operator PATCH /session/{id}/metadata {"displayName": "a"}
operator POST /session/{id}/shell {"command": "true"}
operator POST /session/{id}/recap
operator POST /session/{id}/btw {"question": "a"}
operator POST /workspace/acp/preheat
operator POST /workspace/generate {"prompt": "a"}
operator POST /workspace/agents/generate {"description": "a"}
operator GET /file?path=a.txt
operator GET /file/bytes?path=a.txt
operator GET /stat?path=a.txt
operator GET /list?path=.
operator GET /glob?pattern=*
operator GET /workspace/git
operator GET /workspace/git/branches
operator GET /workspace/git/diff
operator GET /workspace/git/diff/file?path=a
operator GET /workspace/git/log
operator GET /workspace/git/log/commit?sha=0000000
admin POST /session/{id}/approval-mode {"mode": "plan", "persist": true}
admin POST /workspace/mcp/{server}/restart
admin POST /workspace/mcp/{server}/{action}
admin POST /workspace/mcp/servers {"name": "a", "config": {"command": "true"}}
admin DELETE /workspace/mcp/servers/{name}
admin POST /workspace/tools/{name}/enable {"enabled": false}
"#;

/// The same for the routes outside that dialect.
const OWN_ROUTES: &str = r#"
viewer+ GET /acpd/me
viewer GET /acpd/status
viewer GET /acpd/workspaces
viewer POST /acpd/search {"query": "word"}
viewer GET /metrics
viewer GET /health?deep=1
viewer GET /openapi.json
viewer+ POST /acpd/sign-in-codes
viewer+ GET /acpd/push
viewer+ PUT /acpd/push {"endpoint": "", "keys": {"p256dh": "", "auth": ""}}
viewer+ DELETE /acpd/push
viewer+ POST /acpd/sign-out
admin GET /acpd/audit
admin GET /acpd/tokens
admin POST /acpd/tokens {"name": "new", "role": "admin"}
admin DELETE /acpd/tokens/new
admin POST /acpd/workspaces {"path": "/usr"}
admin DELETE /acpd/workspaces {"path": "/usr"}
owner PUT /acpd/environment
admin POST /acpd/hub
admin DELETE /acpd/hub
admin POST /acpd/stop
"#;

/// The words of each row, and its JSON.
fn rows(table: &str) -> impl Iterator<Item = (Vec<&str>, Value)> {
    table.trim().lines().map(|row| {
        let (words, body) = row.split_at(row.find(" {\"").unwrap_or(row.len()));
        (words.split(' ').collect(), serde_json::from_str(body).unwrap_or(json!({})))
    })
}

fn may(role: &str, lowest: &str) -> bool {
    let rank = |role| ROLES.iter().chain(&["owner"]).position(|known| *known == role).unwrap();
    rank(role) >= rank(lowest.trim_end_matches('+'))
}

fn first_literal(code: &str) -> Option<&str> {
    code.trim_start().strip_prefix('"')?.split('"').next()
}

async fn start() -> (Daemon, Vec<(&'static str, Endpoint)>) {
    let agent = json!({
        "can": ["load", "resume", "close", "list", "fork", "delete"],
        "modes": ["default", "plan"],
        "models": ["a", "b"],
        // Some routes exist only for Qwen.
        "initialize": {"agentInfo": {"name": "qwen-code"}},
    });
    let builder = Daemon::builder().args(["--enable-session-shell", "--max-sessions", "0"]).agent(agent);
    let daemon = builder.file("workspace/a.txt", "a").start().await;
    let mut people = Vec::new();
    for role in ROLES {
        people.push((role, person(&daemon, role, role).await));
    }
    (daemon, people)
}

#[tokio::test]
async fn each_acp_method_takes_its_role_on_each_transport() {
    let (daemon, people) = start().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let advertised = owner.initialized["agentCapabilities"]["_meta"]["qwen"]["methods"].as_array().unwrap().clone();
    let of_acp = include_str!("../../../acpd-wire/src/method.rs").split(": &str = ").skip(1).filter_map(first_literal);
    let known =
        advertised.iter().filter_map(Value::as_str).chain(of_acp).chain(acpd_wire::extension::METHODS.iter().copied());
    let missed = known.filter(|method| rows(METHODS).all(|(words, _)| *method != words[1]));
    let mut faults = Vec::from_iter(missed.map(|method| format!("{method} is not in the table")));
    for transport in [Transport::WebSocket, Transport::Http2] {
        for (role, person) in &people {
            let mut client = person.acp(transport).await;
            for (id, (words, mut params)) in (1000..).zip(rows(METHODS)) {
                let session = owner.new_session().await;
                client.load(&session).await;
                params.as_object_mut().unwrap().extend(client.setup(Some(&session)).as_object().unwrap().clone());
                let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{params}}}"#, words[1]);
                client.send_text(&text, Some(&session)).await;
                let outcome = client.response(&json!(id)).await;
                let is_refused = outcome.as_ref().is_err_and(|error| error["data"]["errorKind"] == "forbidden");
                if is_refused == may(role, words[0]) {
                    faults.push(format!("{role} {} on {transport:?}: {outcome:?}", words[1]));
                }
                client.clear();
                owner.clear();
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn open_request(daemon: &Daemon, session: &str) -> String {
    let prompt = json!({"prompt": [{"type": "text", "text": "ask"}]});
    daemon.post(&format!("/session/{session}/prompt"), prompt).await.expect(202);
    let events =
        daemon.events(&format!("/session/{session}/events"), Some(0)).await.until_type("permission_request").await;
    events.last().unwrap().json["data"]["requestId"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn each_rest_route_takes_its_role() {
    let (daemon, people) = start().await;
    let document = daemon.get("/openapi.json").await.expect(200);
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, item)| {
        item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let walked = rows(ROUTES).map(|(words, _)| format!("{} {}", words[1], words[2].split('?').next().unwrap()));
    let (served, walked) = (BTreeSet::from_iter(served), BTreeSet::from_iter(walked));
    let mut faults =
        Vec::from_iter(served.symmetric_difference(&walked).map(|route| format!("{route} is in one only")));

    let workspace = daemon.workspace.to_str().unwrap().replace('/', "%2F");
    for (words, body) in rows(ROUTES) {
        for (role, person) in &people {
            let created = daemon.post("/session", json!({"sessionScope": "thread"})).await.expect(200);
            let session = created["sessionId"].as_str().unwrap();
            let joined = person.post(&format!("/session/{session}/load"), json!({})).await.expect(200);
            let caller = person.with_header("x-qwen-client-id", joined["clientId"].as_str().unwrap());
            let mut path = words[2].replace("{id}", session).replace("{workspace}", &workspace);
            if path.contains("{requestId}") {
                path = path.replace("{requestId}", &open_request(&daemon, session).await);
            }
            let path = path.replace("{action}", "enable").replace(['{', '}'], "");
            let status =
                async |caller: &Endpoint| caller.request(words[1], &path).json(&body).send().await.unwrap().status();
            let (without, with) = (status(&caller.without_token()).await, status(&caller).await);
            if (with == 403) == may(role, words[0]) || with == 400 || (without == 401) == (path == "/health") {
                faults.push(format!("{role} {words:?}: {with}, and {without} with no token"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn a_notification_or_an_answer_gives_a_viewer_no_more_rights() {
    let (daemon, people) = start().await;
    let mut owner = daemon.acp(Transport::WebSocket).await;
    let session = owner.new_session().await;
    let prompt = owner.prompt(&session, "ask").await;
    let question = owner.permission().await;
    for transport in Transport::ALL {
        let mut viewer = people[0].1.acp(transport).await;
        viewer.load(&session).await;
        for method in ["session/cancel", "session/prompt", "session/set_mode", "_other/unknown"] {
            viewer.notify(method, Acp::prompt_params(&session, "echo no")).await;
        }
        viewer.notify("$/cancel_request", json!({"requestId": prompt})).await;
        viewer.choose(&question, "allow").await;
        viewer.ok("session/status", json!({"sessionId": session})).await;
    }
    owner.choose(&question, "reject").await;
    assert_eq!(owner.stop_reason(&prompt).await, "end_turn");
    assert_has(daemon.agent_is_answered(1).await, &["reject"]);
    let heard = ["session/cancel", "session/prompt", "session/set_mode", "_other/unknown"];
    assert_eq!(heard.map(|method| daemon.agent.received(method).len()), [0, 1, 0, 0]);
}

/// These daemons are not on HTTPS, so whoever passes the gate with this call gets a 400.
fn subscribes(words: &[&str]) -> bool {
    words[1..3] == ["PUT", "/acpd/push"]
}

#[tokio::test]
async fn each_of_the_daemons_own_routes_takes_its_role() {
    let (daemon, people) = start().await;
    for (role, person) in &people[..3] {
        assert_eq!(person.post("/acpd/restart", json!({})).await.status, 403, "{role}");
    }
    for (words, body) in rows(OWN_ROUTES) {
        Reply::of(daemon.without_token().request(words[1], words[2]).json(&body)).await.expect(401);
        for (role, person) in &people {
            let reply = Reply::of(person.request(words[1], words[2]).json(&body)).await;
            let admitted = match words[1..3] {
                _ if subscribes(&words) => 400..=400,
                // These daemons have no hub to join or leave.
                ["POST", "/acpd/hub"] => 400..=400,
                ["DELETE", "/acpd/hub"] => 404..=404,
                _ => 200..=204,
            };
            let expected = if may(role, words[0]) { admitted } else { 403..=403 };
            assert!(expected.contains(&reply.status), "{role} {words:?}: {reply:?}");
        }
    }
}

#[tokio::test]
async fn the_server_has_no_route_of_its_own_that_the_table_lacks() {
    // Other tests have these: two carry the methods, one ends the daemon, and one takes no token.
    const ELSEWHERE: [&str; 4] = ["/acp", "/agents/{name}/acp", "/acpd/restart", "SIGN_IN_PATH"];
    let (_daemon, people) = start().await;
    let files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../acpd-server/src"));
    // The console's routes are its static files.
    let files = files.iter().filter(|file| !file.components().any(|part| part.as_os_str() == "console"));
    let code = String::from_iter(files.map(|file| std::fs::read_to_string(file).unwrap()));
    let routes = code.split(".route(").skip(1).filter(|rest| !rest.starts_with('&'));
    let paths = routes.map(|rest| first_literal(rest).or(rest.split(',').next()).unwrap());
    let mut served = BTreeSet::new();
    for path in paths
        .filter(|path| !ELSEWHERE.contains(path))
        .map(|path| path.replace("{name}", "new").replace("PUSH_PATH", "/acpd/push"))
    {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            if Reply::of(people[0].1.request(method, &path)).await.status != 405 {
                served.insert(format!("{method} {path}"));
            }
        }
    }
    let walked = rows(OWN_ROUTES).filter(|(words, _)| !words[2].contains('?'));
    assert_eq!(served, walked.map(|(words, _)| words[1..].join(" ")).collect());
}

/// One session that is shared, in the second workspace, and everything else that a daemon can have.
struct Shared {
    daemon: Daemon,
    session: String,
    /// Each has its role. One came by a link, and one has a token.
    guests: [(&'static str, Endpoint); 2],
    owner: Acp,
    other_session: String,
    other_request: String,
    /// Nothing that a guest gets may have one of these.
    secrets: Vec<String>,
}

impl Shared {
    async fn start() -> Shared {
        let (daemon, _) = start().await;
        let directory = daemon.root.join("shown");
        std::fs::create_dir(&directory).unwrap();
        daemon.post("/acpd/workspaces", json!({"path": directory})).await.expect(200);
        let mut owner = daemon.with_workspace(&directory).acp(Transport::WebSocket).await;
        let (session, neighbour) = (owner.new_session().await, owner.new_session().await);
        owner.turn(&session, "echo shown").await;
        owner.turn(&neighbour, r#"notify auth/status_update {"sessionId": null, "account": "hidden"}"#).await;

        let stranger = person(&daemon, "hidden-person", "operator").await;
        let made = stranger.post("/session", json!({})).await.expect(200);
        let other_session = made["sessionId"].as_str().unwrap().to_owned();
        let title = json!({"displayName": "hidden title"});
        stranger.patch(&format!("/session/{other_session}/metadata"), title).await.expect(200);
        let other_request = open_request(&daemon, &other_session).await;

        let link = owner.ok("_acpd/share/create", json!({"sessionId": session})).await;
        let token = json!({"name": "guest", "role": "approver", "session": session});
        let token = daemon.post("/acpd/tokens", token).await.expect(201)["token"].take();
        let guests =
            [("viewer", guest(&daemon, &link).await), ("approver", daemon.with_token(token.as_str().unwrap()))];
        let guests = guests.map(|(role, guest)| (role, guest.with_workspace(&directory)));
        let workspace = daemon.workspace.to_str().unwrap();
        let secrets = ["hidden", workspace, &neighbour, &other_session, &other_request].map(String::from).into();
        Shared { daemon, session, guests, owner, other_session, other_request, secrets }
    }

    /// Each is a session, a request and a directory: the guest's own, then others that exist, then ones that do not.
    fn targets(&self) -> [[String; 3]; 3] {
        let directory = |name| self.daemon.root.join(name).to_str().unwrap().to_owned();
        [
            [self.session.clone(), "no-request".into(), directory("shown")],
            [self.other_session.clone(), self.other_request.clone(), self.daemon.workspace.to_str().unwrap().into()],
            ["no-session".into(), "no-request".into(), directory("nowhere")],
        ]
    }

    fn calls_to_the_agent(&self) -> Vec<Value> {
        self.daemon.agent.journal().into_iter().filter(|entry| entry.to_string().contains("\"method\"")).collect()
    }

    #[track_caller]
    fn assert_no_secret(&self, what: &str, told: &str) {
        assert_eq!(self.secrets.iter().find(|secret| told.contains(*secret)), None, "{what}: {told}");
    }
}

/// An answer without what the request itself said.
fn without_echo(answer: String, target: &[String; 3]) -> String {
    target.iter().fold(answer, |answer, said| answer.replace(said, "?").replace(&said.replace('/', "%2F"), "?"))
}

fn may_confined(role: &str, lowest: &str) -> bool {
    lowest.ends_with('+') && may(role, lowest)
}

#[tokio::test]
async fn no_method_tells_a_confined_token_of_anything_else() {
    let shared = Shared::start().await;
    let (targets, calls_before) = (shared.targets(), shared.calls_to_the_agent());
    let [own, other, unknown] = &targets;
    for ((role, guest), transport) in shared.guests.iter().flat_map(|one| Transport::ALL.map(|over| (one, over))) {
        let mut client = guest.acp(transport).await;
        shared.assert_no_secret("initialize", &client.initialized.to_string());
        let mut ids = 1000..;
        for (words, params) in rows(METHODS) {
            let what = format!("{role} {} on {transport:?}", words[1]);
            let mut call = async |session: Option<&str>, [_, request, cwd]: &[String; 3]| {
                let (id, mut params) = (ids.next().unwrap(), params.clone());
                (params["cwd"], params["mcpServers"], params["requestId"]) = (json!(cwd), json!([]), json!(request));
                session.iter().for_each(|session| params["sessionId"] = json!(session));
                client
                    .send_text(&format!(r#"{{"jsonrpc":"2.0","method":"{}","params":{params}}}"#, words[1]), None)
                    .await;
                let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{params}}}"#, words[1]);
                if let Some(session) = session.filter(|session| client.is_http() && !client.has_stream(Some(session))) {
                    client.open_stream(Some(session), None).await;
                }
                client.send_text(&text, session).await;
                format!("{:?}", client.response(&json!(id)).await)
            };
            let at_home = call(Some(&own[0]), own).await;
            assert_eq!(at_home.contains("forbidden"), !may_confined(role, words[0]), "{what}: {at_home}");
            shared.assert_no_secret(&what, &at_home);
            for sessions in [[Some(&other[0]), Some(&unknown[0])], [Some(&own[0]); 2], [None; 2]] {
                let real = without_echo(call(sessions[0].map(String::as_str), other).await, other);
                let made_up = without_echo(call(sessions[1].map(String::as_str), unknown).await, unknown);
                shared.assert_no_secret(&what, &real);
                // An answer about the guest's own session has the time in it, and who is there.
                let is_lively = real.starts_with("Ok") && made_up.starts_with("Ok") && real.contains(&own[0]);
                assert!(real == made_up || is_lively, "{what}: {real} and {made_up}");
            }
        }
        let unasked = client.frames.iter().filter(|frame| frame.get("method").is_some());
        unasked.for_each(|frame| shared.assert_no_secret("a notification", &frame.message.to_string()));
    }
    assert!(!calls_before.is_empty() && shared.calls_to_the_agent() == calls_before);
    let status = shared.daemon.get(&format!("/session/{}/status", shared.other_session)).await.expect(200);
    assert_eq!(status["isWaitingForPermission"], true);
}

#[tokio::test]
async fn no_route_tells_a_confined_token_of_anything_else() {
    let mut shared = Shared::start().await;
    let mut targets = shared.targets();
    targets[0][1] = open_request(&shared.daemon, &shared.session).await;
    let calls_before = shared.calls_to_the_agent();
    let [own, other, unknown] = &targets;
    let more = "admin POST /acpd/restart\nviewer POST /agents/script-agent/acp\nviewer GET /a-later-route";
    for (words, body) in rows(ROUTES).chain(rows(OWN_ROUTES)).chain(rows(more)) {
        // Signing out ends a link, so each row gets its own.
        let link = shared.owner.ok("_acpd/share/create", json!({"sessionId": shared.session})).await;
        let by_link = guest(&shared.daemon, &link).await;
        for (role, guest) in [("viewer", &by_link), ("approver", &shared.guests[1].1)] {
            let what = format!("{role} {words:?}");
            let joined = guest.post(&format!("/session/{}/load", shared.session), json!({})).await.expect(200);
            let guest = guest.with_header("x-qwen-client-id", joined["clientId"].as_str().unwrap());
            let call = async |session: &str, [_, request, cwd]: &[String; 3]| {
                let path = words[2].replace("{id}", session).replace("{requestId}", request);
                let path = path.replace("{workspace}", &cwd.replace('/', "%2F")).replace("{action}", "enable");
                let mut body = body.clone();
                body["cwd"] = json!(cwd);
                let response = guest.request(words[1], &path.replace(['{', '}'], "")).json(&body).send().await.unwrap();
                let (status, mut headers) = (response.status().as_u16(), response.headers().clone());
                headers.remove("date");
                headers.remove("content-length");
                let is_endless = headers.get("content-type").is_some_and(|kind| kind == "text/event-stream");
                let text = if is_endless { String::new() } else { response.text().await.unwrap() };
                (status, format!("{headers:?} {text}"))
            };
            let (status, told) = call(&own[0], own).await;
            // A link is a browser's credential, and no browser signs in another.
            let may = may_confined(role, words[0]) && !(role == "viewer" && words[2] == "/acpd/sign-in-codes");
            assert!((status == 403) != may && (status == 400) == subscribes(&words), "{what}: {status} {told}");
            shared.assert_no_secret(&what, &told);
            if words[2].contains("/sign-") {
                continue;
            }
            for sessions in [[&other[0], &unknown[0]], [&own[0]; 2]] {
                let (real, made_up) = (call(sessions[0], other).await, call(sessions[1], unknown).await);
                let (told, told_of_nothing) = (without_echo(real.1, other), without_echo(made_up.1, unknown));
                shared.assert_no_secret(&what, &told);
                let is_lively = real.0 == 200 && *sessions[0] == own[0];
                assert!(
                    real.0 == made_up.0 && (told == told_of_nothing || is_lively),
                    "{what}: {told} and {told_of_nothing}"
                );
            }
        }
        let link = json!({"sessionId": shared.session, "shareId": link["share"]["shareId"]});
        let _ = shared.owner.call("_acpd/share/revoke", link).await;
    }
    assert!(!calls_before.is_empty() && shared.calls_to_the_agent() == calls_before);
    let status = shared.daemon.get(&format!("/session/{}/status", shared.other_session)).await.expect(200);
    assert_eq!(status["isWaitingForPermission"], true);
}

#[tokio::test]
async fn a_confined_token_hears_nothing_of_what_happens_elsewhere() {
    let mut shared = Shared::start().await;
    let (session, mut listeners) = (shared.session.clone(), Vec::new());
    // The control hears all that the guests must not.
    let control = shared.daemon.endpoint.clone();
    for person in [&control, &shared.guests[0].1, &shared.guests[1].1] {
        let mut client = person.acp(Transport::WebSocket).await;
        client.ok("_acpd/session/watch", json!({})).await;
        client.load(&session).await;
        listeners.push(client);
    }
    let mut events = shared.guests[0].1.events(&format!("/session/{session}/events"), Some(0)).await;

    let (daemon, owner) = (&shared.daemon, &mut shared.owner);
    let fork = owner.ok("session/fork", owner.setup(Some(&session))).await["sessionId"].as_str().unwrap().to_owned();
    owner.turn(&fork, r#"notify quota/status_update {"sessionId": null, "left": "hidden"} ;; echo hidden"#).await;
    owner.ok("session/delete", json!({"sessionId": shared.other_session})).await;
    daemon.post("/workspace/tools/hidden/enable", json!({"enabled": false})).await.expect(200);
    owner.ok("_acpd/session/end", json!({"sessionId": fork})).await;
    owner.ok("session/set_title", json!({"sessionId": session, "title": "the last change"})).await;
    owner.turn(&session, "echo the end").await;
    shared.secrets.push(fork);

    for (place, listener) in listeners.iter_mut().enumerate() {
        listener.until_text(&session, "the end").await;
        listener.wait("the title", |frame| frame["params"]["session"]["title"] == "the last change").await;
        let listed = listener.ok("_acpd/session/list", json!({"limit": 1})).await;
        if place == 0 {
            for news in ["quota/status_update", "_acpd/session/created", "_acpd/session/deleted"] {
                listener.incoming(news).await;
            }
            continue;
        }
        assert_eq!((&listed["sessions"][0]["sessionId"], &listed["nextCursor"]), (&json!(session), &Value::Null));
        listener.frames.iter().for_each(|frame| shared.assert_no_secret("a frame", &frame.message.to_string()));
    }
    let heard = events.until(|event| event.data.contains("the end")).await;
    heard.iter().for_each(|event| shared.assert_no_secret("an event", &event.data));
}
