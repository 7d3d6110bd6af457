//! Requests to the servers that a test has started.

use std::time::Duration;

/// The status and body, if the server answers.
pub(crate) fn get(url: &str, query: &[(&str, &str)]) -> Option<(u16, String)> {
    let mut response = ureq::get(url)
        .query_pairs(query.iter().copied())
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(5)))
        .build()
        .call()
        .ok()?;
    let body = response.body_mut().read_to_string().ok()?;
    Some((response.status().as_u16(), body))
}
