use super::*;
use crate::{Error, Role};
use futures_util::FutureExt;
use serde_json::json;
use std::fs;
use tempfile::TempDir;

fn scratch() -> (TempDir, PathBuf) {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("catalog.db");
    (dir, path)
}

fn row(id: &str, updated_ms: u64) -> SessionRow {
    SessionRow { id: id.into(), agent: "a".into(), cwd: "/w".into(), updated_ms, bytes: 10, ..SessionRow::default() }
}

fn record(session: Option<&str>, detail: serde_json::Value) -> AuditRecord {
    let session = session.map(Into::into);
    AuditRecord { at_ms: 1, kind: AuditKind::Vote, session, person: None, client: None, via: None, detail }
}

async fn ids(catalog: &Catalog, query: SessionQuery) -> Vec<String> {
    catalog.sessions(query).await.unwrap().rows.into_iter().map(|row| row.id.to_string()).collect()
}

fn files(dir: &TempDir) -> std::collections::BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap());
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

#[tokio::test]
async fn rows_and_workspaces_are_seen_at_once_and_after_reopening() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    assert!(catalog.needs_rebuild().await);
    catalog.finish_rebuild().await;
    for workspace in ["/z", "/a", "/z", "/gone"] {
        catalog.add_workspace(workspace.as_ref()).await.unwrap();
    }
    assert!(catalog.remove_workspace("/gone".as_ref()).await.unwrap());
    catalog.put_session(row("s", 1));
    assert_eq!(ids(&catalog, SessionQuery::default()).await, ["s"]);
    catalog.put_session(row("deleted", 1));
    catalog.remove_session(&"deleted".into());
    catalog.put_session(row("s", 2));
    drop(catalog);

    let catalog = Catalog::open(&path).unwrap();
    assert!(!catalog.needs_rebuild().await);
    assert_eq!(catalog.sessions(SessionQuery::default()).await.unwrap().rows, [row("s", 2)]);
    assert_eq!(catalog.workspaces().await.unwrap(), [Path::new("/z"), Path::new("/a")]);
}

#[tokio::test]
async fn pages_cover_every_row_once_even_when_times_tie() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    (0..21).for_each(|n| catalog.put_session(row(&format!("s:{n:02}"), n / 5)));
    let (mut seen, mut query) = (Vec::new(), SessionQuery { limit: 7, ..SessionQuery::default() });
    for more in [true, true, false] {
        let page = catalog.sessions(query.clone()).await.unwrap();
        assert_eq!(page.next_cursor.is_some(), more);
        seen.extend(page.rows.into_iter().map(|row| row.id.to_string()));
        query.cursor = page.next_cursor;
    }
    assert_eq!(seen, (0..21).rev().map(|n| format!("s:{n:02}")).collect::<Vec<_>>());
    query.cursor = Some("nonsense".into());
    assert!(matches!(catalog.sessions(query).await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn filters_take_their_text_literally() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    catalog.put_session(SessionRow { title: Some("ÜBER 100%".into()), archived: true, ..row("a%", 1) });
    catalog.put_session(SessionRow { title: Some("1000".into()), agent: "b".into(), cwd: "/v".into(), ..row("ab", 2) });
    let any = SessionQuery::default;
    assert_eq!(ids(&catalog, SessionQuery { title_contains: Some("über".into()), ..any() }).await, ["a%"]);
    assert_eq!(ids(&catalog, SessionQuery { title_contains: Some("0%".into()), ..any() }).await, ["a%"]);
    assert_eq!(ids(&catalog, SessionQuery { id_prefix: Some("a%".into()), ..any() }).await, ["a%"]);
    assert_eq!(ids(&catalog, SessionQuery { id_prefix: Some("a".into()), ..any() }).await, ["ab", "a%"]);
    assert_eq!(ids(&catalog, SessionQuery { archived: Some(false), ..any() }).await, ["ab"]);
    assert_eq!(ids(&catalog, SessionQuery { agent: Some("b".into()), ..any() }).await, ["ab"]);
    assert_eq!(ids(&catalog, SessionQuery { cwd: Some("/w".into()), ..any() }).await, ["a%"]);
}

#[tokio::test]
async fn a_page_costs_the_same_among_many_rows() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    (0..3000).for_each(|n| catalog.put_session(row(&format!("s{n:04}"), n)));
    let any = SessionQuery::default;
    let cursor = catalog.sessions(SessionQuery { limit: 1000, ..any() }).await.unwrap().next_cursor;
    for query in [
        any(),
        SessionQuery { agent: Some("a".into()), cwd: Some("/w".into()), archived: Some(false), ..any() },
        SessionQuery { agent: Some("other".into()), archived: Some(false), ..any() },
        SessionQuery { cwd: Some("/other".into()), ..any() },
        SessionQuery { archived: Some(true), agent: Some("a".into()), ..any() },
        SessionQuery { id_prefix: Some("s000".into()), agent: Some("a".into()), ..any() },
    ] {
        let (sql, values) = sessions::select(SessionQuery { cursor: cursor.clone(), ..query }, None, 10).unwrap();
        let counted = catalog.thread.run(move |db| {
            let mut statement = db.prepare(&sql)?;
            statement.query_map(rusqlite::params_from_iter(values), |_| Ok(()))?.for_each(drop);
            Ok((statement.get_status(rusqlite::StatementStatus::VmStep), sql))
        });
        let (steps, sql) = counted.await.unwrap();
        assert!(steps < 1000, "{steps} steps for {sql}");
    }
}

#[tokio::test]
async fn a_search_by_title_walks_its_index_alone_and_in_order() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    (0..9)
        .for_each(|n| catalog.put_session(SessionRow { title: Some(format!("t{}", n % 2)), ..row(&n.to_string(), n) }));
    let query = SessionQuery { title_contains: Some("T1".into()), limit: 2, ..SessionQuery::default() };
    let cursor = catalog.sessions(query.clone()).await.unwrap().next_cursor;
    let query = SessionQuery { cursor, archived: Some(false), ..query };
    assert_eq!(ids(&catalog, query.clone()).await, ["3", "1"]);

    let (sql, values) = sessions::select(query, None, 10).unwrap();
    let plan = catalog.thread.run(move |db| {
        let mut explain = db.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
        let steps = explain.query_map(rusqlite::params_from_iter(values), |row| row.get::<_, String>(3))?;
        steps.collect::<rusqlite::Result<String>>()
    });
    let plan = plan.await.unwrap();
    assert!(plan.contains("COVERING INDEX sessions_by_time") && !plan.contains("TEMP"), "{plan}");
}

#[tokio::test]
async fn the_default_session_and_retention_go_by_last_use() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    catalog.put_session(SessionRow { is_default: true, ..row("old", 1) });
    catalog.put_session(SessionRow { is_default: true, ..row("new", 2) });
    catalog.put_session(SessionRow { is_default: true, closed: true, ..row("closed", 3) });
    catalog.put_session(SessionRow { is_default: true, agent: "b".into(), ..row("other", 4) });
    for (agent, id) in [("a", Some("new")), ("b", Some("other")), ("c", None)] {
        assert_eq!(catalog.default_session(agent, "/w".as_ref()).await.unwrap().as_deref(), id);
    }
    assert!(catalog.expired_sessions(None, None).await.unwrap().is_empty());
    assert_eq!(catalog.expired_sessions(Some(2), None).await.unwrap(), ["old"]);
    assert_eq!(catalog.expired_sessions(Some(2), Some(20)).await.unwrap(), ["old", "new"]);
}

#[tokio::test]
async fn the_audit_trail_is_numbered_in_order_and_its_journal_stays_small() {
    let (dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    (1..=2000).for_each(|n| catalog.audit(record((n % 2 == 0).then_some("s"), json!(n))));
    let all = catalog.audit_trail(None, 0, usize::MAX).await.unwrap();
    assert_eq!(all.len(), 2000);
    assert!(all.iter().all(|(number, record)| record.detail == json!(number)));
    assert_eq!(catalog.audit_trail(Some("s"), 4, 1).await.unwrap(), [(6, record(Some("s"), json!(6)))]);
    drop(catalog);
    assert!(files(&dir)["catalog.db-audit"].len() <= 64 * 1024);
}

#[tokio::test]
async fn an_audit_record_survives_a_death_before_the_database_has_it() {
    let ((_dir, path), (_other_dir, survivor)) = (scratch(), scratch());
    let (catalog, journal) = (Catalog::open(&path).unwrap(), |path| database::beside(path, "-audit"));
    catalog.audit(record(None, json!("kept")));
    fs::write(journal(&survivor), [fs::read(journal(&path)).unwrap(), b"\n[2,null,{\"torn".into()].concat()).unwrap();

    Catalog::open(&survivor).unwrap().audit(record(None, json!("next")));
    let trail = Catalog::open(&survivor).unwrap().audit_trail(None, 0, 10).await.unwrap();
    assert_eq!(trail, [(1, record(None, json!("kept"))), (2, record(None, json!("next")))]);
}

#[tokio::test]
async fn an_older_catalog_is_read_as_if_migrated_and_changes_only_with_the_upgrade() {
    let (_dir, path) = scratch();
    let version = || {
        rusqlite::Connection::open(&path)
            .unwrap()
            .pragma_query_value(None, "user_version", |row| row.get::<_, usize>(0))
    };
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch(&format!("{} PRAGMA user_version = 1", migrations::STEPS[0]))
        .unwrap();

    let catalog = Catalog::open(&path).unwrap();
    catalog.audit(record(None, json!("early")));
    assert!(!catalog.has_agent_id("a", "s").await.unwrap());
    drop(catalog);
    assert_eq!(version(), Ok(1));

    let catalog = Catalog::open(&path).unwrap();
    catalog.upgrade().await.unwrap();
    assert_eq!(version(), Ok(migrations::VERSION));
    assert_eq!(catalog.audit_trail(None, 0, 10).await.unwrap(), [(1, record(None, json!("early")))]);
}

#[tokio::test]
async fn a_browser_from_an_older_catalog_has_its_thirty_days_ahead() {
    let (_dir, path) = scratch();
    let db = rusqlite::Connection::open(&path).unwrap();
    db.execute_batch(&format!("{} PRAGMA user_version = 1", migrations::STEPS[0])).unwrap();
    let rows = "INSERT INTO credentials VALUES ('t', ?1, NULL, 'ann', 'operator', 1, NULL),
                                               ('b', ?2, ?1, 'phone', 'operator', 1, NULL)";
    db.execute(rows, ["token", "browser"].map(credential::digest)).unwrap();
    drop(db);

    let tokens = Tokens::load(Catalog::open(&path).unwrap(), None).await.unwrap();
    let works_after = |days: u64| tokens.find("browser", now_ms() + days * 86_400_000).is_some();
    assert_eq!([29, 31].map(works_after), [true, false]);
    assert_eq!(tokens.verify("browser").unwrap().person, crate::Person::new(Some("ann".into()), Role::Operator));
}

#[tokio::test]
async fn a_newer_catalog_is_refused_untouched() {
    let (dir, path) = scratch();
    drop(Catalog::open(&path).unwrap());
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", migrations::VERSION + 1).unwrap();
    let before = files(&dir);
    assert!(Catalog::open(&path).err().unwrap().to_string().contains("newer acpd"));
    assert!(files(&dir) == before);
}

#[tokio::test]
async fn a_damaged_catalog_is_kept_and_its_tokens_stop_working() {
    for intact_bytes in [0, 100, 4096] {
        let (dir, path) = scratch();
        let tokens = Tokens::load(Catalog::open(&path).unwrap(), None).await.unwrap();
        let (secret, _) = tokens.create("ci", Role::Admin, None, None).await.unwrap();
        drop(tokens);
        let mut damaged = fs::read(&path).unwrap();
        damaged[intact_bytes..].fill(0x55);
        fs::write(&path, &damaged).unwrap();

        let catalog = Catalog::open(&path).unwrap();
        assert!(catalog.needs_rebuild().await);
        let tokens = Tokens::load(catalog, None).await.unwrap();
        assert!(tokens.verify(&secret).is_none() && tokens.verify("").is_none());
        drop(tokens);
        assert!(files(&dir).values().any(|bytes| *bytes == damaged));
    }
}

#[tokio::test]
async fn damage_that_a_query_finds_is_repaired_at_the_next_start() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    catalog.finish_rebuild().await;
    let sql = "SELECT rootpage FROM sqlite_schema WHERE name = 'default_sessions'";
    let page: usize = catalog.thread.run(|db| db.query_row(sql, [], |row| row.get(0))).await.unwrap();
    drop(catalog);
    let mut bytes = fs::read(&path).unwrap();
    bytes[(page - 1) * 4096..page * 4096].fill(0x55);
    fs::write(&path, bytes).unwrap();

    let error = Catalog::open(&path).unwrap().default_session("a", "/w".as_ref()).await.unwrap_err();
    assert!(error.to_string().contains("restart acpd"), "{error}");
    let catalog = Catalog::open(&path).unwrap();
    assert!(catalog.needs_rebuild().await && catalog.default_session("a", "/w".as_ref()).await.is_ok());
}

#[tokio::test]
async fn a_token_is_stored_as_a_digest_and_takes_its_browsers_with_it() {
    let (dir, path) = scratch();
    let load =
        async || Tokens::load(Catalog::open(&path).unwrap(), Some(super::token_digest("shared secret"))).await.unwrap();
    let tokens = load().await;
    let (secret, token) = tokens.create("ci", Role::Approver, None, None).await.unwrap();
    let (phone, first) = tokens.create_browser(&token, "phone", false).await.unwrap();
    let (laptop, _) = tokens.create_browser(&token, "laptop", true).await.unwrap();
    assert!(tokens.create_browser(&first, "a browser's", false).await.is_err());
    for name in ["ci", "", "a b", "-a"] {
        assert!(matches!(tokens.create(name, Role::Admin, None, None).await, Err(Error::Invalid(_))), "{name}");
    }
    tokens.revoke(&first.id).await.unwrap().unwrap();
    drop(tokens);
    assert!(files(&dir).values().all(|bytes| memchr::memmem::find(bytes, secret.as_bytes()).is_none()));

    let tokens = load().await;
    assert!(tokens.verify(&phone).is_none() && tokens.revoke("shared").await.unwrap().is_none());
    let browser = tokens.verify(&laptop).unwrap();
    assert_eq!((&browser.person, &tokens.verify(&secret).unwrap().person), (&token.person, &token.person));
    assert!(browser.local && browser.ended().now_or_never().is_none());
    let tokens_own = tokens.revoke("ci").await.unwrap().unwrap();
    assert!(browser.ended().now_or_never().is_some() && tokens.verify(&laptop).is_none());
    assert!(tokens.create_browser(&tokens_own, "late", false).await.is_err());
    drop(tokens);
    assert!(load().await.list().is_empty());
}

#[tokio::test]
async fn a_browser_ends_when_its_token_expires_or_the_shared_token_changes() {
    let (_dir, path) = scratch();
    let load =
        async |shared| Tokens::load(Catalog::open(&path).unwrap(), Some(super::token_digest(shared))).await.unwrap();
    let tokens = load("one").await;
    let (brief, token) = tokens.create("brief", Role::Viewer, None, Some(now_ms() + 20)).await.unwrap();
    token.ended().await;
    assert!(tokens.verify(&brief).is_none());
    let (_, token) = tokens.create("daily", Role::Viewer, None, Some(now_ms() + 86_400_000)).await.unwrap();
    assert_eq!(tokens.create_browser(&token, "", false).await.unwrap().1.expires_ms, token.expires_ms);

    let (cookie, _) = tokens.create_browser(&tokens.verify("one").unwrap(), "", false).await.unwrap();
    drop(tokens);
    assert!(Tokens::load(Catalog::open(&path).unwrap(), None).await.unwrap().verify(&cookie).is_none());
    for (shared, works) in [("one", true), ("two", false), ("one", false)] {
        assert_eq!(load(shared).await.verify(&cookie).is_some(), works);
    }
}

#[tokio::test]
async fn a_browser_ends_after_thirty_days_unused_and_takes_its_links_along() {
    use credential::MAX_UNUSED_MS;
    let (_dir, path) = scratch();
    let load = async || Tokens::load(Catalog::open(&path).unwrap(), Some(super::token_digest("shared"))).await.unwrap();
    let tokens = load().await;
    let (secret, token) = tokens.create("ann", Role::Operator, None, None).await.unwrap();
    let (phone, on_phone) = tokens.create_browser(&token, "phone", false).await.unwrap();
    let (laptop, _) = tokens.create_browser(&token, "laptop", false).await.unwrap();
    let (code, _) = tokens.create_link(&on_phone, &"s".into(), Role::Viewer, u64::MAX).await.unwrap();
    let (guest, _) = tokens.open_link(&code, "guest").await.unwrap().unwrap();
    assert_eq!(MAX_UNUSED_MS, 30 * 86_400_000);
    let (last_day, too_late) = (on_phone.created_ms + MAX_UNUSED_MS - 1, now_ms() + MAX_UNUSED_MS);
    assert!(tokens.verify_at(&laptop, last_day).is_some() && tokens.verify_at(&guest, last_day).is_some());
    drop(tokens);

    let tokens = load().await;
    let works = [&secret, &laptop, &phone, &guest].map(|secret| tokens.verify_at(secret, too_late).is_some());
    assert_eq!(works, [true, true, false, false]);
    assert!(tokens.verify_at(&laptop, too_late + MAX_UNUSED_MS).is_none());
    assert!(tokens.verify_at(&secret, too_late + 10 * MAX_UNUSED_MS).is_some());
}

#[tokio::test]
async fn the_last_use_is_exact_in_memory_and_written_once_an_hour() {
    let (_dir, path) = scratch();
    let catalog = Catalog::open(&path).unwrap();
    let tokens = Tokens::load(catalog.clone(), Some(super::token_digest("shared"))).await.unwrap();
    let (secret, browser) = tokens.create_browser(&tokens.verify("shared").unwrap(), "", false).await.unwrap();
    let writes = async || catalog.thread.run(|db| Ok(db.total_changes())).await.unwrap();
    let before = writes().await;
    for minute in 1..=150 {
        let now = browser.created_ms + minute * 60_000;
        assert_eq!(tokens.verify_at(&secret, now).unwrap().last_used_ms(), Some(now));
        assert_eq!(writes().await - before, minute / 60);
    }
}

#[test]
fn a_device_is_named_by_its_browser_and_system() {
    let agents = [
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_4 like Mac OS X) AppleWebKit/605.1.15 Version/18.4 Mobile/15E148 Safari/604.1",
        "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/135.0.0.0 Mobile Safari/537.36",
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/135.0.0.0 Safari/537.36 Edg/135.0.0.0",
        "Mozilla/5.0 (X11; Linux x86_64; rv:137.0) Gecko/20100101 Firefox/137.0",
        "curl/8.5.0",
    ];
    let names = ["Safari on iPhone", "Chrome on Android", "Edge on Windows", "Firefox on Linux", "curl/8.5.0"];
    assert_eq!(agents.map(device::device_of), names);
}
