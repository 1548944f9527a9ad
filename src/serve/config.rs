//! How a server is set up.

use crate::{Preset, Result, Runtime, Wording};
use std::sync::Arc;
use std::time::Duration;

/// How requests are answered, and who may make them. Start from [`Config::new`].
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// What a request gets where it says nothing.
    pub preset: Preset,
    /// More models that a request may name, each as for [`Options::model`](crate::Options::model). They must be
    /// downloaded already, and are opened as the first one was, when they are asked for.
    pub models: Vec<String>,
    /// Whether a request may also name any model that is [downloaded](crate::models::downloaded).
    pub offers_downloaded: bool,
    /// Makes the preset of each model that the server loads. By default that is `preset`, with the sampling that the
    /// model recommends.
    pub preset_for: Option<PresetFor>,
    /// Gets a line for each request, which has none of its text. It must not block.
    pub log: Option<Log>,
    /// How long a stream may be silent before something is sent to keep it alive. Ten seconds by default.
    pub keep_alive: Duration,
    /// With none, every request is let in: for an application that checks its callers itself.
    pub access: Option<Access>,
    /// The most replies that may be running or waiting, from 1 to a million. More get a 429.
    pub max_queue: u32,
    /// How long a [`Listener`](super::Listener) waits for a request's headers before it closes the connection.
    /// 20 seconds by default.
    pub header_timeout: Duration,
    /// How long a client may read nothing of a response before its replies are dropped. A minute by default.
    pub unread_timeout: Duration,
    /// How errors name the settings that only whoever runs the server can change.
    pub wording: Wording,
}

/// For [`Config::preset_for`].
pub type PresetFor = Arc<dyn Fn(&Runtime) -> Result<Preset> + Send + Sync>;
/// For [`Config::log`].
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// Who may call. By default: whoever calls it by a loopback address, but no web page of another origin.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Access {
    /// What every route but `/health` asks for, as a bearer token or as `x-api-key`. An empty one counts as none.
    pub api_key: Option<String>,
    /// More names to answer to in the `Host` header.
    pub hosts: Vec<String>,
    /// Origins whose web pages may call, such as `http://localhost:3000`, or `*` for all.
    pub origins: Vec<String>,
}

impl Config {
    /// The default of [`max_queue`](Self::max_queue).
    pub const DEFAULT_MAX_QUEUE: u32 = 256;

    /// The defaults, with this preset.
    pub fn new(preset: Preset) -> Self {
        Self {
            preset,
            models: Vec::new(),
            offers_downloaded: false,
            preset_for: None,
            log: None,
            keep_alive: Duration::from_secs(10),
            access: Some(Access::default()),
            max_queue: Self::DEFAULT_MAX_QUEUE,
            header_timeout: Duration::from_secs(20),
            unread_timeout: Duration::from_secs(60),
            wording: |_| None,
        }
    }
}

impl Access {
    pub(super) fn key(&self) -> Option<&str> {
        self.api_key.as_deref().filter(|key| !key.is_empty())
    }
}
