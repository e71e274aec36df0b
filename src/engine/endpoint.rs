//! Where a server is, and the HTTP client that reaches it.

use std::cell::Cell;
use std::net::{IpAddr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde_json::Value;

use super::key::Key;
use crate::record::text;
use crate::study::Engine;

/// Servers drop a connection after about five idle seconds; a request sent just then would fail.
const IDLE_CONNECTION: Duration = Duration::from_secs(2);
/// A connection that fails later than this was not already closing when the request went out.
const CLOSED_WITHIN: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// The metrics page of an engine with many replicas has several megabytes.
const MOST_BODY_BYTES: usize = 16 << 20;
const MOST_REFUSAL_BYTES: usize = 64 << 10;
const MOST_MESSAGE_CHARS: usize = 300;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reuse {
    NothingYet,
    Possible,
    Unsafe,
}

pub struct Endpoint {
    reusing: Client,
    fresh: Client,
    reuse: Cell<Reuse>,
    /// Ends in the API's version, as `http://host/v1` does.
    api: Url,
    key: Option<Key>,
}

impl Endpoint {
    pub fn new(engine: &Engine, port: u16) -> Result<Self> {
        let url = engine.url.clone().unwrap_or_else(|| format!("http://127.0.0.1:{port}"));
        let api = api_root(&url)?;
        let key = engine.api_key_env.as_deref().map(Key::read).transpose()?;
        let mut headers = HeaderMap::new();
        if let Some(key) = &key {
            let mut bearer = HeaderValue::try_from(key.bearer())
                .map_err(|_| anyhow!("the API key holds a character that is not printable ASCII"))?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let is_remote = is_remote(&url, &crate::sys::hostname());
        let builder = || {
            let builder = Client::builder()
                .user_agent(concat!("llem/", env!("CARGO_PKG_VERSION")))
                .default_headers(headers.clone())
                .redirect(redirect::Policy::none())
                .tls_built_in_root_certs(api.scheme() == "https");
            if is_remote { builder } else { builder.no_proxy() }
        };
        let build = |builder: ClientBuilder| builder.build().context("cannot set up the HTTP client");
        let reusing = build(builder().pool_idle_timeout(IDLE_CONNECTION))?;
        let fresh = build(builder().pool_max_idle_per_host(0))?;
        Ok(Self { reusing, fresh, reuse: Cell::new(Reuse::NothingYet), api, key })
    }

    /// A path under the API's version, such as `chat/completions`.
    pub fn api_url(&self, path: &str) -> Url {
        let mut url = self.api.clone();
        url.set_path(&format!("{}/{path}", self.api.path()));
        url
    }

    /// A path that stands beside the API's version, as `/team/metrics` does beside `/team/v1`.
    pub fn url_beside_api(&self, path: &str) -> Url {
        let (parent, _) = self.api.path().rsplit_once('/').unwrap_or_default();
        self.url(&format!("{parent}/{path}"))
    }

    /// A path from the server's root, such as `/health`.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.api.clone();
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        url.set_path(path);
        url.set_query(query);
        url
    }

    /// A request on a connection of its own.
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.fresh.request(method, url).header(CONNECTION, "close")
    }

    pub fn post(&self, url: Url, body: &Value) -> RequestBuilder {
        with_json(self.request(Method::POST, url), body.to_string().into())
    }

    /// Posts on a connection that is already open, so that connecting is no part of TTFT.
    ///
    /// llama.cpp closes a connection just after an answer, without having said so, and never reads a
    /// request sent in that instant. Such a request is sent again, and no connection is reused after it.
    pub async fn post_reusing(&self, url: Url, body: impl Fn() -> Vec<u8>) -> reqwest::Result<Response> {
        let (reuse, began) = (self.reuse.get(), Instant::now());
        if reuse != Reuse::Unsafe {
            let result = with_json(self.reusing.post(url.clone()), body()).send().await;
            let was_closed = result.as_ref().is_err_and(|error| !error.is_connect());
            if !(was_closed && reuse == Reuse::Possible && began.elapsed() < CLOSED_WITHIN) {
                self.reuse.update(|now| now.max(Reuse::Possible));
                return result;
            }
            self.reuse.set(Reuse::Unsafe);
        }
        with_json(self.request(Method::POST, url), body()).send().await
    }

    /// A GET that gives up soon.
    pub async fn probe(&self, url: Url) -> reqwest::Result<Response> {
        self.request(Method::GET, url).timeout(PROBE_TIMEOUT).send().await
    }

    pub async fn get_text(&self, url: Url) -> Option<String> {
        let response = self.probe(url).await.ok().filter(|response| response.status() == StatusCode::OK)?;
        let (body, is_whole) = read_body(response, MOST_BODY_BYTES).await;
        is_whole.then(|| String::from_utf8_lossy(&body).into_owned())
    }

    pub async fn get_json(&self, url: Url) -> Option<Value> {
        serde_json::from_str(&self.get_text(url).await?).ok()
    }

    pub async fn is_ollama(&self) -> bool {
        self.get_text(self.url("/")).await.as_deref() == Some("Ollama is running")
    }

    /// `HTTP 400: the server's own words`.
    pub async fn describe_refusal(&self, response: Response) -> String {
        let status = response.status().as_u16();
        if let Some(target) = redirect_target(&response) {
            return format!(
                "HTTP {status}: redirected to {}; put that address in engine.url",
                self.quote(&target)
            );
        }
        let (body, _) = read_body(response, MOST_REFUSAL_BYTES).await;
        format!("HTTP {status}: {}", self.quote(&error_in(&body))).trim_end_matches([' ', ':']).to_owned()
    }

    /// A server's words as one short, harmless line.
    pub fn quote(&self, said: &str) -> String {
        let line = self.redact(said).split_whitespace().collect::<Vec<_>>().join(" ");
        text::printable(&line).chars().take(MOST_MESSAGE_CHARS).collect()
    }

    pub fn redact(&self, said: &str) -> String {
        self.key.as_ref().map_or_else(|| said.to_owned(), |key| key.redact(said))
    }

    pub fn redact_answer(&self, answer: &str) -> String {
        self.key.as_ref().map_or_else(|| answer.to_owned(), |key| key.redact_answer(answer))
    }
}

fn with_json(request: RequestBuilder, body: Vec<u8>) -> RequestBuilder {
    request.header(CONTENT_TYPE, "application/json").body(body)
}

/// Also returns whether that is all of it.
async fn read_body(mut response: Response, most_bytes: usize) -> (Vec<u8>, bool) {
    let mut body = Vec::new();
    loop {
        match response.chunk().await {
            Ok(Some(bytes)) if body.len() < most_bytes => body.extend_from_slice(&bytes),
            end => return (body, matches!(end, Ok(None))),
        }
    }
}

/// Following it would add a round trip to every TTFT.
fn redirect_target(response: &Response) -> Option<String> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    let target = response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok()?;
    Some(shown(&target))
}

/// Without a password or a query, which may be secrets.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// The message of an error, however the server wraps it.
pub fn error_text(error: &Value) -> String {
    let inner = ["error", "message", "detail"].iter().find_map(|key| error.get(key));
    match (inner, error) {
        (Some(inner), _) => error_text(inner),
        (None, Value::String(text)) => text.clone(),
        (None, other) => other.to_string(),
    }
}

/// The message in a body, which need not be JSON.
pub fn error_in(body: &[u8]) -> String {
    serde_json::from_slice(body)
        .map_or_else(|_| String::from_utf8_lossy(body).trim().to_owned(), |body| error_text(&body))
}

/// The innermost cause, which says more than the layers around it and holds no URL.
pub fn root_cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}

/// Takes a bare host, the API's root or a whole endpoint, as clients' manuals variously give it.
fn api_root(url: &str) -> Result<Url> {
    let mut url = Url::parse(url).context("engine.url is not a URL")?;
    ensure!(matches!(url.scheme(), "http" | "https"), "engine.url must begin with http:// or https://");
    let path = url.path().trim_end_matches('/');
    let endpoint =
        ["/chat/completions", "/completions", "/embeddings"].iter().find_map(|end| path.strip_suffix(end));
    let is_version = |part: &str| {
        part.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let root = match endpoint {
        Some(root) if !root.is_empty() => root.to_owned(),
        _ if path.split('/').any(is_version) => path.to_owned(),
        _ => format!("{}/v1", endpoint.unwrap_or(path)),
    };
    url.set_path(&root);
    Ok(url)
}

/// Decided without a packet or a name lookup; a name that is not plainly ours counts as remote.
pub fn is_remote(url: &str, hostname: &str) -> bool {
    let Some(host) = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)) else {
        return true;
    };
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        // Only an address of this host can be bound.
        Ok(address) => !address.to_canonical().is_loopback() && UdpSocket::bind((address, 0)).is_err(),
        Err(_) => {
            !(host == "localhost" || host.ends_with(".localhost") || host.eq_ignore_ascii_case(hostname))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_name_the_host_the_api_or_an_endpoint() {
        for (given, root) in [
            ("http://h:1", "http://h:1/v1"),
            ("http://h:1/v1/", "http://h:1/v1"),
            ("http://h/v1/chat/completions", "http://h/v1"),
            ("https://h/team", "https://h/team/v1"),
            ("https://h/v1beta/openai/", "https://h/v1beta/openai"),
            ("https://h/deploy/x/chat/completions?api-version=2", "https://h/deploy/x?api-version=2"),
        ] {
            assert_eq!(api_root(given).unwrap().as_str(), root);
        }
        assert!(api_root("localhost:8000").unwrap_err().to_string().contains("http://"));
    }

    #[test]
    fn only_this_hosts_own_names_and_addresses_are_local() {
        for url in ["http://127.0.0.2:1", "http://[::1]/", "https://LOCALHOST", "http://Node7:80/v1"] {
            assert!(!is_remote(url, "node7"), "{url}");
        }
        for url in
            ["http://node8", "https://node7.example.org", "http://localhost.example", "http://192.0.2.1"]
        {
            assert!(is_remote(url, "node7"), "{url}");
        }
    }
}
