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
use axum::extract::Request;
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

    /// A request's body, and the model that it names. Only the bytes are kept while that loads.
    pub async fn receive(&self, request: Request) -> Result<(Arc<Received>, Arc<Served>), Problem> {
        let body = Arc::new(self.intake.receive(request).await?);
        let models = self.models.clone();
        let offer =
            self.intake.work_on(body.clone(), move |body| Ok(models.named(exchange::model_in(body).as_deref())));
        Ok((body, self.models.serve(offer.await?).await?.into()))
    }
}
