//! The phone check.

use serde_json::json;

use crate::support::{Shops, wait_for};

#[test]
fn a_code_from_the_outbox_works_once_at_any_instance() {
    let (_shops, [first, second]) = Shops::start();
    first
        .post("/api/phone/send", &json!({ "phone": "+1 (202) 555-0142" }))
        .ok();
    let outbox = second.get("/api/phone/outbox").ok();
    let (_, code) = outbox[0]["text"]
        .as_str()
        .unwrap()
        .rsplit_once(' ')
        .unwrap();
    let verdicts = ["1", &format!(" {code} "), code].map(|code| {
        let answer = second.post(
            "/api/phone/verify",
            &json!({ "phone": " +12025550142 ", "code": code }),
        );
        (answer.status == 200, answer.json()["status"].clone())
    });
    assert_eq!(
        verdicts,
        [
            (false, json!("wrong")),
            (true, json!("accepted")),
            (false, json!("no_code"))
        ]
    );
}

#[test]
fn a_number_gets_three_codes_a_day_however_it_is_spelled() {
    let (_shops, [shop]) = Shops::start();
    let send = |phone| {
        wait_for("the pause is over", || {
            Some(
                shop.post("/api/phone/send", &json!({ "phone": phone }))
                    .json(),
            )
            .filter(|answer| answer["status"] != "too_soon")
        })
    };
    for (phone, left) in [
        ("+12025550142", 2),
        ("+1 202 555 0142", 1),
        ("001-202-555-0142", 0),
    ] {
        assert_eq!(send(phone)["sends_left"], left);
    }
    assert_eq!(send("+12025550142")["status"], "daily_limit");
    assert_eq!(
        shop.get("/api/phone/outbox").ok().as_array().unwrap().len(),
        3
    );
}
