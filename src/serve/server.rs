//! What all routes share.

use super::config::Config;
use super::intake::Intake;
use super::metrics::Metrics;
use super::queue::Queue;
use crate::wire::openai::objects::Card;
use crate::{Error, Result, Runtime, Setting};

pub struct Server {
    pub runtime: Runtime,
    pub config: Config,
    pub card: Card,
    pub intake: Intake,
    pub queue: Queue,
    pub metrics: Metrics,
}

impl Server {
    pub fn new(runtime: &Runtime, config: Config) -> Result<Self> {
        runtime.check_settings(&config.preset.settings)?;
        ensure!(
            config.preset.settings.tools.is_empty() && !config.preset.settings.tool_choice.forces_a_call(),
            Error::invalid(Setting::Tools, "isn't for the server").with_hint("leave it out")
        );
        let card = Card {
            name: runtime.saved_model().short_name().into(),
            fingerprint: runtime.fingerprint(),
            context: runtime.context(),
            since: jiff::Timestamp::now().as_second(),
        };
        Ok(Self {
            runtime: runtime.clone(),
            intake: Intake::new(),
            queue: Queue::new(config.max_queue)?,
            config,
            card,
            metrics: Metrics::default(),
        })
    }
}
