//! The pages in headless Chromium. `scripts/test-browser` runs this, and it leaves screenshots in
//! `target/tmp/screenshots`.

mod chromium;
#[path = "../support/mod.rs"]
mod support;

use std::{fs, path::Path};

use self::{
    chromium::{Chromium, ENTER, TAB},
    support::{Shops, wait_until},
};

const MARKUP: &str = "<b>Ann</b> & co";

/// One visit, since a browser is slow to start.
#[test]
fn a_visitor_can_use_every_page() {
    let (mut shops, [shop]) = Shops::start();
    let browser = Chromium::start();
    browser.resize(1280, 720);
    browser.go(&shop.0);

    catalogue(&browser);
    product(&browser);
    sale(&browser);
    documents(&browser);
    phone(&browser);
    // The browser logs a refusal such as "sold out" as a failed request.
    let mut errors = browser.errors();
    errors.retain(|error| !error.contains("status of 409"));
    assert_eq!(errors, [""; 0]);

    shops.redis.kill();
    browser.go(&format!("{}/sales/1", shop.0));
    browser.see("#redis", "Redis is away");
    browser.fill("#buy input", &format!("Di{ENTER}"));
    browser.see("#buy [data-tone=bad]", "Redis");
    look(&browser, "outage");
    browser.click("nav a");
    browser.see("#source", "Read the database");
}

fn catalogue(browser: &Chromium) {
    browser.see("#redis", "Redis connected");
    browser.see("#source", "Read the database");
    browser.click("#again");
    browser.see("#source", "From the cache");
    browser.see("#redis-reads", "9");

    browser.click("#traffic");
    let busy_seconds =
        "[...document.querySelectorAll('#chart .memory')].filter(bar => bar.offsetHeight).length";
    wait_until("the chart shows the visitors", || {
        browser.evaluate(busy_seconds).as_u64() >= Some(3)
    });
    browser.click("#traffic");
    look(browser, "catalogue");
    browser.click("#forget");
    browser.see("#source", "Read the database");
}

fn product(browser: &Chromium) {
    browser.click("a[href='/products/1']");
    browser.see("h1", "Gooseneck kettle");
    browser.fill("[name=price]", &format!("1,250{ENTER}"));
    browser.see("#edit .notice", "Write the price like");
    browser.fill("[name=price]", &format!(" $64,5 {ENTER}"));
    browser.see("#price", "$64.50");
    browser.see("#source", "Read the database");
    browser.click("#again");
    browser.see("#source", "From the cache");
    browser.see("#peak", "a second");
    look(browser, "product");
}

fn sale(browser: &Chromium) {
    // By keyboard alone: the skip link and the brand come first, and then the menu.
    browser.press(&format!("{}{ENTER}", TAB.repeat(4)));
    browser.see("#remaining", "500");
    browser.press(&format!("{TAB}{ENTER}"));
    browser.press(&format!("{TAB}{MARKUP}{ENTER}"));
    browser.see("#buy .notice", "Your order number is OR");
    browser.see("#latest", MARKUP);
    browser.press(ENTER);
    browser.see("#buy .notice", "already bought");

    browser.click("#crowd button");
    browser.see("#crowd-result", "499 reserved, 1,501 turned away");
    browser.see(
        "#agreement",
        "500 sold + 0 remaining = 500, with 500 ordered",
    );
    browser.fill("#buy input", &format!("Bo{ENTER}"));
    browser.see("#buy .notice", "Sold out");
    look(browser, "sale");

    browser.fill("[name=stock]", &format!("20{ENTER}"));
    browser.see("#agreement", "0 sold + 20 remaining = 20, with 0 ordered");
}

fn documents(browser: &Chromium) {
    browser.click("nav a[href='/documents']");
    browser.fill("[name=business_id]", &format!("case-42{ENTER}"));
    let first = browser.see("#number", "-00001");
    browser.see("#latest", "case-42");
    browser.fill("[name=business_id]", &format!("{MARKUP}{ENTER}"));
    browser.see("#latest", MARKUP);
    browser.fill("[name=business_id]", &format!("case-42{ENTER}"));
    browser.see("#document .notice", "already had");
    browser.see("#number", &first);
    look(browser, "documents");
}

fn phone(browser: &Chromium) {
    browser.click("nav a[href='/phone']");
    browser.click("#send button");
    browser.see("#send .notice", "Codes left today: 2");
    browser.see("#countdown", "Expires in 1:");
    let message = browser.see("#outbox li", "code is");
    browser.press(&format!("1{ENTER}"));
    browser.see("#verify .notice", "isn't the code");
    look(browser, "phone");
    browser.fill(
        "#verify input",
        &format!("{}{ENTER}", message.rsplit(' ').next().unwrap()),
    );
    browser.see("#verify .notice", "Verified");
}

/// Checks that the page fits a phone and a laptop, and keeps a picture of each.
fn look(browser: &Chromium, page: &str) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    fs::create_dir_all(&folder).unwrap();
    for (device, width) in [("phone", 360), ("laptop", 1280)] {
        browser.resize(width, 720);
        browser.screenshot(&folder.join(format!("{page}-{device}.png")));
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth"),
            width,
            "{page} is too wide for a {device}"
        );
    }
}
