//! An operator's commands and calls, against three Envoys and each kind of store.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;
use serde_json::{Value, json};
use weir_deploy::DIGEST_KEY;
use weir_e2e::{Call, Ledger, Operator, Run, Script, Shop, StoreKind, Upstream, eventually};

const API_KEY: &str = "sk-live-0123456789";

/// Waits until every proxy has answered so. A request that passes meanwhile is counted.
async fn until_all(shop: &Shop, call: &Call, status: u16) {
    for turn in 0..3 {
        eventually("the change", async || shop.send(turn, call).await == status).await;
    }
}

async fn usage(operator: &Operator, caller: &str) -> Value {
    let mut rows = Vec::new();
    eventually("leases to come back", async || {
        rows = operator
            .rows(&format!("usage {caller} --limit monthly"))
            .await;
        rows[0]["held"] == 0
    })
    .await;
    json!([rows[0]["used"], rows[0]["remaining"]])
}

async fn keeps_accounts(store: StoreKind) {
    let mut shop = Shop::start(store, &[]).await;
    let served = shop.serve_customers(200).await;
    let rows = shop.export().await;
    assert_eq!(Shop::used(&rows), served);
    for row in &rows {
        let n: u64 = row["caller"].as_str().unwrap()["account:c-".len()..]
            .parse()
            .unwrap();
        assert_eq!(row["used"], (2 + n % 5).min(1 + n % 7), "{row}");
        assert_eq!(
            row["remaining"],
            (2 + n % 5).saturating_sub(1 + n % 7),
            "{row}"
        );
        let day: u64 = row["resets"].as_str().unwrap()[8..10].parse().unwrap();
        assert!(
            day == 1 + n % 31 || (28..1 + n % 31).contains(&day),
            "{row}"
        );
    }

    let [granted, reset, blocked] = ["granted", "reset", "blocked"].map(Shop::call);
    for call in [&granted, &reset] {
        until_all(&shop, call, 429).await;
    }
    for caller in ["account=granted", "account=reset"] {
        assert_eq!(usage(&shop.operator, caller).await, json!([5, 0]));
    }
    let grant = "grant account=granted --limit monthly --amount 3 --idempotency-key order-7";
    for line in [
        grant,
        "reset account=reset --limit monthly",
        "block account=blocked",
    ] {
        shop.operator.run(line).await;
    }
    shop.ledger.restart().await;
    shop.operator.run(grant).await;
    until_all(&shop, &granted, 200).await;
    until_all(&shop, &reset, 200).await;
    until_all(&shop, &blocked, 403).await;
    assert_eq!(
        usage(&shop.operator, "account=granted").await,
        json!([8, 0])
    );
    assert_eq!(usage(&shop.operator, "account=reset").await, json!([3, 2]));
    assert_eq!(
        shop.operator.run("block").await,
        "account:blocked is blocked.\n"
    );
    shop.operator.run("unblock account=blocked").await;
    for turn in 0..3 {
        eventually("the unblock", async || {
            shop.send(turn, &blocked).await != 403
        })
        .await;
    }
}

#[tokio::test]
async fn a_file_keeps_accounts() {
    keeps_accounts(StoreKind::File).await;
}

#[tokio::test]
async fn valkey_keeps_accounts() {
    keeps_accounts(StoreKind::Valkey).await;
}

#[tokio::test]
async fn a_cluster_keeps_accounts() {
    keeps_accounts(StoreKind::Cluster).await;
}

#[tokio::test]
async fn mistakes_are_errors_and_secrets_stay_out_of_a_file() {
    mistakes_are_errors_and_secrets_stay_out(StoreKind::File).await;
}

#[tokio::test]
async fn mistakes_are_errors_and_secrets_stay_out_of_valkey() {
    mistakes_are_errors_and_secrets_stay_out(StoreKind::Valkey).await;
}

#[tokio::test]
async fn mistakes_are_errors_and_secrets_stay_out_of_a_cluster() {
    mistakes_are_errors_and_secrets_stay_out(StoreKind::Cluster).await;
}

async fn mistakes_are_errors_and_secrets_stay_out(store: StoreKind) {
    let hook = Upstream::start().await;
    let webhook = format!("--webhook=http://{}/", hook.address());
    let shop = Shop::start(store, &[&webhook, "--audit-log=audit.jsonl"]).await;
    let operator = &shop.operator;
    let call = Call::get("/keyed")
        .header("x-account", "=1+1")
        .header("x-api-key", API_KEY);
    until_all(&shop, &call, 429).await;
    shop.export().await;

    // Every call that the OpenAPI document describes works with the operator's token, and no other.
    let document = operator.send(Call::get("/v1/openapi.json")).await.json();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for operation in operations.as_object().unwrap().values() {
            let example = operation.pointer("/requestBody/content/application~1json/example");
            let call = operator.call(path.rsplit('/').next().unwrap(), example);
            let as_proxy = call
                .clone()
                .header("authorization", format!("Bearer {}", Ledger::TOKEN));
            for refused in [&call, &as_proxy] {
                assert_eq!(refused.send(operator.ledger).await.status, 401, "{path}");
            }
            assert_eq!(operator.send(call).await.status, 200, "{path}");
        }
    }
    let without_token = Ledger::start("ledger.redb").await;
    assert_eq!(
        operator
            .call("usage", None)
            .send(without_token.address)
            .await
            .status,
        404
    );

    for (line, says) in [
        ("usage acount=a", "no key \"acount\""),
        ("usage account=a --limit montly", "no limit \"montly\""),
        ("usage quota=5", "no limit per the key \"quota\""),
        (
            "usage account=a --limit keys",
            "keys is per account and api_key",
        ),
        (
            "usage --limit keys --period 2027-01",
            "needs a fixed window",
        ),
        ("usage --period January", "not a period"),
        ("grant account=a --limit monthly --amount 0", "above 0"),
    ] {
        let message = Operator::output(&mut operator.command(line))
            .await
            .unwrap_err();
        assert!(message.contains(says), "{line}: {message}");
    }
    let wrong_key =
        Operator::output(operator.command("usage account=a").env(DIGEST_KEY, "other")).await;
    assert!(
        wrong_key
            .unwrap_err()
            .contains("is not the one that the proxies use")
    );

    // A caller is the same by its value, its digest and its name in an export.
    let by_value = operator
        .rows(&format!(
            "usage account==1+1 api_key={API_KEY} --limit keys"
        ))
        .await;
    let digest = operator.run(&format!("digest api_key={API_KEY}")).await;
    let caller = format!("account:%3D1+1,api_key:#{}", digest.trim());
    assert_eq!(
        (&by_value[0]["caller"], &by_value[0]["used"]),
        (&json!(caller), &json!(5))
    );
    assert_eq!(
        operator.rows(&format!("usage {caller} --limit keys")).await[0]["used"],
        5
    );
    let keys = json!({ "account": "=1+1", "api_key": API_KEY });
    let over_http = operator
        .post("usage", json!({ "keys": keys, "limit": "keys" }))
        .await;
    assert_eq!(over_http.json()[0]["used"], 5);
    operator
        .post(
            "blocks",
            json!({ "keys": { "api_key": API_KEY }, "for": "1h" }),
        )
        .await;
    until_all(&shop, &call, 403).await;

    let csv = operator.run("usage --csv").await;
    assert!(csv.contains(&format!("keys,\"{caller}\",5,0,95,")), "{csv}");
    assert!(csv.contains(",true,,'=1+1,#"), "{csv}");
    let dir = shop.ledger.process.dir();
    let audit = fs::read_to_string(dir.join("audit.jsonl")).unwrap();
    let action = |line| serde_json::from_str::<Value>(line).unwrap()["audit"].clone();
    assert_eq!(
        Vec::from_iter(audit.lines().map(action)).len(),
        5,
        "{audit}"
    );
    let posted = hook
        .take_seen()
        .into_iter()
        .flat_map(|seen| seen.body)
        .collect();
    let mut store = fs::read(dir.join("ledger.redb")).unwrap_or_default();
    for server in &shop.servers {
        server.ask("CONFIG SET rdbcompression no\r\nSAVE").await;
        store.extend(fs::read(server.process.dir().join("dump.rdb")).unwrap());
    }
    // A shown key is there to be found, so the search can see what is stored.
    assert!(String::from_utf8_lossy(&store).contains("account:%3D1+1"));
    for bytes in [
        store,
        posted,
        csv.into(),
        audit.into(),
        shop.ledger.process.log().into(),
    ] {
        assert!(!bytes.is_empty() && !String::from_utf8_lossy(&bytes).contains(API_KEY));
    }
}

#[tokio::test]
async fn notices_are_signed_and_outlast_a_failing_webhook_and_a_restart() {
    let hook = Upstream::start().await;
    hook.answer(|_| Script::status(500));
    let webhook = format!("--webhook=http://{}/", hook.address());
    let mut shop = Shop::start(StoreKind::File, &[&webhook]).await;
    until_all(&shop, &Shop::call("a"), 429).await;
    shop.export().await;
    let mut failed = Vec::new();
    eventually("a first attempt", async || {
        failed.extend(hook.take_seen());
        !failed.is_empty()
    })
    .await;
    shop.ledger.process.kill();
    hook.answer(|_| Script::ok());
    hook.take_seen();
    shop.ledger.restart().await;

    let mut posts = Vec::new();
    eventually("both notices", async || {
        posts.extend(hook.take_seen());
        posts.len() >= 2
    })
    .await;
    assert_eq!(
        posts[0].header("webhook-id"),
        failed[0].header("webhook-id")
    );
    let secret = BASE64_STANDARD.decode(&Shop::WEBHOOK_SECRET[6..]).unwrap();
    for (post, threshold) in posts.iter().zip([0.8, 1.0]) {
        let [id, time, signature] = ["id", "timestamp", "signature"]
            .map(|it| post.header(&format!("webhook-{it}")).unwrap());
        let signed = [format!("{id}.{time}.").as_bytes(), &post.body].concat();
        let tag = BASE64_STANDARD
            .decode(signature.strip_prefix("v1,").unwrap())
            .unwrap();
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &secret), &signed, &tag).unwrap();
        let data = &serde_json::from_slice::<Value>(&post.body).unwrap()["data"];
        assert_eq!(
            (&data["threshold"], &data["caller"]),
            (&json!(threshold), &json!("account:a"))
        );
    }
}

#[tokio::test]
async fn a_pending_notice_does_not_tell_a_key_that_has_become_secret() {
    let (hook, upstream) = (Upstream::start().await, Upstream::start().await);
    hook.answer(|_| Script::status(500));
    let ledger = Ledger::start_with("ledger.redb", |weir| {
        weir.arg(format!("--webhook=http://{}/", hook.address()))
            .env("WEIR_WEBHOOK_SECRET", Shop::WEBHOOK_SECRET);
    });
    let ledger = ledger.await.unwrap();
    let run = Run::in_fleet(Shop::POLICY, &ledger, upstream.address(), &[]).await;
    let call = Shop::call(API_KEY);
    eventually("a refusal", async || run.send(&call).await.status == 429).await;
    let posts = async |is_shown: bool| {
        let tells = |body: &[u8]| String::from_utf8_lossy(body).contains(API_KEY);
        eventually("an attempt", async || {
            (hook.take_seen().iter()).any(|seen| tells(&seen.body) == is_shown)
        })
        .await;
    };
    posts(true).await;
    fs::write(run.policy_file(), Shop::POLICY.replace(", show: true", "")).unwrap();
    posts(false).await;
}

#[tokio::test]
async fn one_proxy_keeps_its_quotas_with_nothing_else_to_start() {
    const POLICY: &str = "
keys: { api_key: { header: x-api-key } }
limits: [{ name: monthly, per: api_key, fixed_window: { limit: 3, window: 1mo } }]
";
    let upstream = Upstream::start().await;
    let mut run = Run::start(POLICY, upstream.address(), |weir| {
        weir.args(["--store=quotas.redb", "--workers=1"])
            .envs([Operator::ENVIRONMENT[0]]);
    })
    .await;
    let call = Call::get("/").header("x-api-key", API_KEY);
    let spend = async |run: &Run| {
        eventually("the quota to be spent", async || {
            let reply = run.send(&call).await;
            reply.status == 429 && reply.number("retry-after") > 60
        })
        .await;
        upstream.take_seen().len()
    };
    assert_eq!(spend(&run).await, 3);
    run.stop().await.unwrap();
    run.restart().await;
    assert_eq!(spend(&run).await, 0);

    let log = run.process.log();
    let ledger = log
        .rsplit_once("ledger   ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    let operator = Operator::of(ledger.parse().unwrap(), POLICY).await;
    let mut grant = operator.command(&format!(
        "grant api_key={API_KEY} --limit monthly --amount 2"
    ));
    Operator::output(grant.env_remove(DIGEST_KEY))
        .await
        .unwrap();
    eventually("the grant", async || run.send(&call).await.status == 200).await;
    assert_eq!(spend(&run).await, 2);
}
