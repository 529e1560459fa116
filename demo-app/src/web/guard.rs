//! Keeping other sites' pages out. Any page in the user's browser can send requests to loopback.

use axum::{
    extract::Request,
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};

use super::problem::{Problem, Reply};

pub async fn own_site_only(request: Request, next: Next) -> Reply<Response> {
    check(&request).map_err(|reason| Problem::new(StatusCode::FORBIDDEN, reason))?;
    let mut response = next.run(request).await;
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

fn check(request: &Request) -> Result<(), &'static str> {
    let header = |name| {
        request
            .headers()
            .get(name)
            .map(|value| value.to_str().unwrap_or_default())
    };

    // A site that points its own name at 127.0.0.1 would pass for the same origin.
    let host = header("host");
    if !host.is_none_or(is_loopback) {
        return Err("the Host header must be 127.0.0.1 or localhost");
    }
    // Browsers say where a request comes from. Other clients say nothing, and are let in.
    let is_own = header("origin")
        .is_none_or(|origin| host.is_some() && origin.strip_prefix("http://") == host)
        && header("sec-fetch-site").is_none_or(|site| site == "same-origin");
    if !is_own && !request.method().is_safe() {
        return Err("other sites' pages can't change this shop");
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        ["127.0.0.1", "localhost", "[::1]"]
            .iter()
            .any(|name| authority.host().eq_ignore_ascii_case(name))
    })
}
