//! Conditions on what has to be fetched first: a token's claims and a body's fields.

use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use super::{left, start};
use crate::support::{Call, get, post};

const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn signed(secret: &str, claims: &Value) -> Call {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    let token = jsonwebtoken::encode(&Header::default(), claims, &key).unwrap();
    get("/").header("Authorization", format!("Bearer {token}"))
}

#[tokio::test]
async fn any_element_of_a_verified_claim_can_choose_a_plan_or_a_route() {
    let (gateway, _upstream) = start(&format!(
        "jwt: {{secret: {SECRET}}}
plans: {{pro: [{{jwt.roles: admin}}, {{jwt.scope: 'bulk:*'}}]}}
limits: {{api: {{rate: 10/h, plans: {{pro: 100/h}}}}, staff: 5/h}}
routes:
  - {{match: /*, when: {{jwt.staff: true}}, limits: staff}}
  - {{match: /*, limits: api}}"
    ));
    for (secret, claims, expected) in [
        (SECRET, json!({"roles": ["user", "admin"]}), "api=99"),
        (SECRET, json!({"scope": "read bulk:write"}), "api=98"),
        (SECRET, json!({"roles": ["administrator"], "scope": "read"}), "api=7"),
        (
            "another secret, and just as long as it",
            json!({"roles": "admin", "staff": true}),
            "api=6",
        ),
        (SECRET, json!({"staff": true}), "staff=4"),
    ] {
        assert_eq!(left(&gateway.send(signed(secret, &claims)).await), expected, "{claims}");
    }
}

#[tokio::test]
async fn a_body_is_read_only_where_it_can_matter() {
    let (gateway, _upstream) = start(
        "exempt: {ip: 10.0.0.1}
deny: {ip: 10.0.0.2}
limits:
  tokens: {rate: 100/h, cost: body.max_tokens or 10, when: {path: /chat, body.model: Large-*}}
always: tokens",
    );
    let chat = |body: Value| post("/chat").body(body.to_string());
    let large = chat(json!({"model": "large-2", "max_tokens": 30}));
    assert_eq!(left(&gateway.send(large).await), "tokens=70");
    assert_eq!(left(&gateway.send(chat(json!({"model": "LARGE-2"}))).await), "tokens=60");
    assert_eq!(left(&gateway.send(chat(json!({"model": "small"}))).await), "");

    for (target, address, status) in [
        ("/chat", "10.0.0.3", 415),
        ("/upload", "10.0.0.3", 200),
        ("/chat", "10.0.0.1", 200),
        ("/chat", "10.0.0.2", 403),
    ] {
        let call = post(target).header("X-Forwarded-For", address).body(&b"\x89PNG"[..]);
        assert_eq!(gateway.send(call).await.status, status, "{target} from {address}");
    }
}
