//! What all routes share.

use super::config::Config;
use super::intake::{Intake, Received};
use super::metrics::Metrics;
use super::models::{Models, Ownership};
use super::problem::Problem;
use super::queue::Queue;
use super::served::Served;
use crate::wire::exchange;
use crate::wire::responses::Store;
use crate::{Error, Result, Runtime, Setting};
use std::sync::Arc;

pub struct Server {
    pub models: Arc<Models>,
    pub config: Config,
    pub intake: Intake,
    pub queue: Queue,
    pub metrics: Arc<Metrics>,
    pub responses: Arc<Store>,
}

impl Server {
    pub fn new(runtime: Runtime, ownership: Ownership, config: Config) -> Result<Self> {
        runtime.check_settings(&config.preset.settings)?;
        ensure!(
            config.preset.settings.tools.is_empty() && !config.preset.settings.tool_choice.forces_a_call(),
            Error::invalid(Setting::Tools, "isn't for the server, whose clients bring their own")
                .with_hint("leave it out")
        );
        let metrics = Arc::new(Metrics::default());
        Ok(Self {
            models: Models::new(runtime, ownership, &config, metrics.clone())?.into(),
            intake: Intake::new(),
            queue: Queue::new(config.max_queue)?,
            config,
            metrics,
            responses: Arc::default(),
        })
    }

    /// The model that a body names. Only the bytes are kept while that loads.
    pub async fn model_for(&self, body: &Arc<Received>) -> Result<Arc<Served>, Problem> {
        let models = self.models.clone();
        let naming = move |body: &[u8]| Ok(models.offers.named(exchange::model_in(body).as_deref()));
        let offer = self.intake.work_on(body.clone(), naming).await?;
        Ok(self.models.serve(offer).await?.into())
    }
}
