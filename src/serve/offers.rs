//! The models that a request may name. Its name is only ever compared with those: it is never opened or fetched.

use super::config::Config;
use crate::models::{self, CatalogEntry, Description};
use crate::wire::exchange::Card;
use crate::{DraftModel, Error, Options, Result, Runtime, SavedModel, Setting};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub struct Offers {
    /// Those that the server was given. The first is the default.
    given: Vec<Arc<Offer>>,
    /// How the default was opened.
    options: Options,
    /// If downloaded models are offered, those that have been looked at. Some can't be run.
    downloaded: Option<Mutex<HashMap<String, Option<Arc<Offer>>>>>,
    catalog: Vec<CatalogEntry>,
}

pub struct Offer {
    pub card: Card,
    /// What opens it, with no download.
    pub options: Options,
    description: Description,
    thinks: OnceLock<Result<bool>>,
}

impl Offers {
    pub fn new(default: &Runtime, config: &Config) -> Result<Self> {
        let mut options = default.options().clone();
        options.model = default.saved_model().name;
        options.offline = true;
        let mut offers = Self {
            given: vec![Offer::new(options.clone())?.into()],
            options,
            downloaded: config.offers_downloaded.then(Mutex::default),
            catalog: models::catalog(),
        };
        for name in &config.models {
            let offer = offers.describe(name)?;
            ensure!(
                offers.given.iter().all(|known| !known.card.name.eq_ignore_ascii_case(&offer.card.name)),
                Error::invalid(Setting::Model, format!("gives two models named {}", offer.card.name))
                    .with_hint("leave one out, or rename it")
            );
            offers.given.push(offer.into());
        }
        Ok(offers)
    }

    pub fn default(&self) -> &Arc<Offer> {
        &self.given[0]
    }

    /// With the default first. This reads files.
    pub fn all(&self) -> Vec<Arc<Offer>> {
        let mut all = self.given.clone();
        for offer in self.downloaded_names().iter().filter_map(|name| self.downloaded(name)) {
            if !all.iter().any(|known| Arc::ptr_eq(known, &offer) || known.card.name == offer.card.name) {
                all.push(offer);
            }
        }
        all
    }

    /// The model that answers a request. Any other name, or none, gets the default.
    pub fn named(&self, name: Option<&str>) -> Arc<Offer> {
        name.and_then(|name| self.find(name)).unwrap_or_else(|| self.default().clone())
    }

    /// This may read files. A repository's name alone also finds the first of its GGUF files.
    pub fn find(&self, asked: &str) -> Option<Arc<Offer>> {
        let asked = self.spelt_one_way(asked);
        let is_it = |name: &str| self.spelt_one_way(name) == asked;
        let is_its_repository = |name: &str| name.split_once(':').is_some_and(|(repository, _)| is_it(repository));
        let given = |fits: &dyn Fn(&str) -> bool| {
            self.given.iter().find(|offer| fits(&offer.card.name) || fits(&offer.options.model)).cloned()
        };
        given(&is_it).or_else(|| given(&is_its_repository)).or_else(|| {
            let names = self.downloaded_names();
            let name = names.iter().find(|name| is_it(name)).or(names.iter().find(|name| is_its_repository(name)))?;
            self.downloaded(name)
        })
    }

    /// In small letters, without what Ollama adds, and by the catalog's name if it has one.
    fn spelt_one_way(&self, name: &str) -> String {
        let name = name.to_lowercase();
        let name = name.trim_start_matches("hf.co/").trim_end_matches(":latest");
        let entry = self.catalog.iter().find(|entry| entry.repository.eq_ignore_ascii_case(name));
        entry.map_or(name, |entry| entry.name).into()
    }

    fn downloaded_names(&self) -> Vec<String> {
        if self.downloaded.is_some() { models::downloaded() } else { Vec::new() }
    }

    /// One that the server was given under another name is that one.
    fn downloaded(&self, name: &str) -> Option<Arc<Offer>> {
        let mut known = self.downloaded.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        let offer = known.entry(name.into()).or_insert_with(|| self.describe(name).ok().map(Arc::new)).as_ref()?;
        Some(self.given.iter().find(|given| given.description.path == offer.description.path).unwrap_or(offer).clone())
    }

    /// A draft model that was named is the default's own, and a context that was set is only the most.
    fn describe(&self, name: &str) -> Result<Offer> {
        let mut options = self.options.clone();
        options.model = name.into();
        if let DraftModel::Named(_) = options.draft_model {
            options.draft_model = DraftModel::Auto;
        }
        Offer::new(options)
    }
}

impl Offer {
    fn new(mut options: Options) -> Result<Self> {
        let mut quiet = options.clone();
        quiet.on_notice(drop);
        let description = models::describe(&quiet)?;
        options.model.clone_from(&description.name);
        options.context = options.context.and(Some(description.context));
        let changed = description.path.metadata().and_then(|about| about.modified());
        let card = Card {
            name: SavedModel::new(&description.name).short_name().into(),
            context: description.context,
            since: changed.ok().and_then(|time| time.try_into().ok()).unwrap_or_default(),
            family: description.family,
            parameters: description.parameters,
            format: description.format.clone(),
            is_gguf: description.path.is_file(),
            weight_bytes: description.weight_bytes,
        };
        Ok(Self { card, options, description, thinks: OnceLock::new() })
    }

    /// This may read files.
    pub fn thinks(&self) -> Result<bool> {
        self.thinks.get_or_init(|| self.description.thinks()).clone()
    }
}
