//! Requests for one repository's files, each with a timeout, and tried again where that may help.

use super::failure::Failure;
use crate::error::Result;
use crate::notice::Observer;
use hf_hub::repository::RepoTreeEntry;
use hf_hub::{HFClient, HFClientSync};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{self, HeaderMap};
use reqwest::{Method, Url, redirect};
use std::ops::Range;
use std::time::Duration;

/// How long a connection may bring nothing.
const USUAL_TIMEOUT: Duration = Duration::from_secs(20);
const BRIEF_TIMEOUT: Duration = Duration::from_secs(3);
/// Each later pause is twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const RETRIES: u32 = 3;
const MOST_REDIRECTS: usize = 10;

pub struct Remote<'a> {
    pub repository: &'a str,
    pub observer: &'a Observer,
    /// How many tries in a row may fail before the one that gives up.
    retries: u32,
    hub: HFClient,
    /// It doesn't follow redirects, since only the hub's own answer describes a file that lies elsewhere.
    asker: Client,
    getter: Client,
    token: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Patience {
    Full,
    /// One short try, for what a model can start without.
    Brief,
}

/// What the hub says of a file.
pub struct Description {
    pub name: String,
    pub commit: String,
    /// The name of its blob: its SHA-256, or for a small file the SHA-1 that Git gives it.
    pub etag: String,
    pub bytes: u64,
}

impl<'a> Remote<'a> {
    pub fn new(repository: &'a str, observer: &'a Observer, patience: Patience) -> Result<Self> {
        let (timeout, retries) = match patience {
            Patience::Full => (timeout(), RETRIES),
            Patience::Brief => (BRIEF_TIMEOUT, 0),
        };
        let connect = || -> Result<Self, Failure> {
            let client =
                || Client::builder().timeout(timeout).user_agent(concat!("retake/", env!("CARGO_PKG_VERSION")));
            let lister = reqwest::Client::builder().connect_timeout(timeout).read_timeout(timeout).build()?;
            Ok(Self {
                repository,
                observer,
                retries,
                hub: HFClient::builder().client(lister).retry_max_attempts(0).build()?,
                asker: client().redirect(redirect::Policy::none()).build()?,
                getter: client().build()?,
                token: token(),
            })
        };
        connect().map_err(|failure| failure.explain(repository, "files"))
    }

    /// The paths of the files of its main branch. None can lead out of a folder.
    pub fn list(&self) -> Result<Vec<String>, Failure> {
        let (owner, name) = hf_hub::split_id(self.repository);
        let model = HFClientSync::from_inner(self.hub.clone())?.model(owner, name);
        let entries = self.persist(|| Ok(model.list_tree().recursive(true).send()?), || 0)?;
        let files = entries.into_iter().filter_map(|entry| match entry {
            RepoTreeEntry::File { path, .. } if path.split('/').all(|name| !matches!(name, "" | "." | "..")) => {
                Some(path)
            }
            _ => None,
        });
        Ok(files.collect())
    }

    pub fn describe(&self, revision: &str, name: &str) -> Result<Description, Failure> {
        let response = self.persist(|| self.ask(self.url(revision, name)?), || 0)?;
        let headers = response.headers();
        let own_len = text(headers, "content-length").filter(|_| response.status().is_success());
        let etag = text(headers, "x-linked-etag").or(text(headers, "etag"));
        Ok(Description {
            name: name.into(),
            commit: file_name(text(headers, "x-repo-commit")).ok_or(Failure::Malformed("X-Repo-Commit"))?,
            etag: file_name(etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')))
                .ok_or(Failure::Malformed("ETag"))?,
            bytes: text(headers, "x-linked-size")
                .or(own_len)
                .and_then(|len| len.parse().ok())
                .ok_or(Failure::Malformed("Content-Length"))?,
        })
    }

    /// One try. It gives the position that the body begins at, which is 0 from a server that knows no ranges.
    pub fn get(&self, file: &Description, range: Range<u64>) -> Result<(u64, Response), Failure> {
        let mut request = self.request(&self.getter, Method::GET, self.url(&file.commit, &file.name)?);
        if range != (0..file.bytes) {
            let last = if range.end == file.bytes { String::new() } else { (range.end - 1).to_string() };
            request = request.header(header::RANGE, format!("bytes={}-{last}", range.start));
        }
        let response = request.send()?;
        match response.status().as_u16() {
            200 => Ok((0, response)),
            206 => {
                let expected = format!("bytes {}-", range.start);
                let given = text(response.headers(), "content-range");
                ensure!(given.is_some_and(|given| given.starts_with(&expected)), Failure::Malformed("Content-Range"));
                Ok((range.start, response))
            }
            _ => Err(Failure::Status(response.status())),
        }
    }

    /// Tries until it works, with growing pauses. A try that takes `progress` further than any before isn't counted.
    pub fn persist<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, Failure>,
        progress: impl Fn() -> u64,
    ) -> Result<T, Failure> {
        let mut furthest = progress();
        let mut failures = 0;
        loop {
            let failure = match attempt() {
                Err(failure) if failure.is_transient() => failure,
                outcome => return outcome,
            };
            if progress() > furthest {
                furthest = progress();
                failures = 0;
            }
            ensure!(failures < self.retries, failure);
            if matches!(failure, Failure::Stalled) {
                self.observer.warn(format!("the download of {} has stalled; trying again", self.repository));
            }
            std::thread::sleep(FIRST_PAUSE * 2_u32.pow(failures));
            failures += 1;
        }
    }

    /// Follows the hub's redirects to its own pages, as for a small file or a renamed repository.
    fn ask(&self, mut url: Url) -> Result<Response, Failure> {
        for _ in 0..MOST_REDIRECTS {
            let response = self.request(&self.asker, Method::HEAD, url.clone()).send()?.error_for_status()?;
            let location = text(response.headers(), "location").and_then(|location| url.join(location).ok());
            let describes_a_large_file = response.headers().contains_key("x-linked-size");
            match location.filter(|next| response.status().is_redirection() && next.origin() == url.origin()) {
                Some(next) if !describes_a_large_file => url = next,
                _ => return Ok(response),
            }
        }
        Err(Failure::Other("too many redirects".into()))
    }

    /// The client drops the token when it is redirected to another host.
    fn request(&self, client: &Client, method: Method, url: Url) -> RequestBuilder {
        let request = client.request(method, url).header(header::ACCEPT_ENCODING, "identity");
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    fn url(&self, revision: &str, name: &str) -> Result<Url, Failure> {
        let invalid = || Failure::Other(format!("{} isn't a URL", self.hub.endpoint()));
        let mut url = Url::parse(&format!("{}/{}", self.hub.endpoint(), self.repository)).map_err(|_| invalid())?;
        url.path_segments_mut().map_err(|()| invalid())?.extend(["resolve", revision]).extend(name.split('/'));
        Ok(url)
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// What a server says becomes a file's name only if it can't lead out of the folder.
fn file_name(text: Option<&str>) -> Option<String> {
    let is_plain =
        |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    text.filter(is_plain).map(Into::into)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn timeout() -> Duration {
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
    seconds.filter(|&seconds| seconds > 0).map_or(USUAL_TIMEOUT, |seconds| Duration::from_secs(seconds.into()))
}

/// Where the hub's own tools look for it. hf-hub keeps the one that it finds to itself.
fn token() -> Option<String> {
    let path = variable("HF_TOKEN_PATH").map_or_else(|| hf_hub::hf_home().join("token"), Into::into);
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(path).ok())?;
    let is_wanted = variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_none();
    Some(token.trim().to_owned()).filter(|token| is_wanted && !token.is_empty())
}
