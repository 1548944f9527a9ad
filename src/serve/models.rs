//! The models that are loaded. One is loaded when a request names it, and makes way when another needs its memory.
//!
//! Each request holds a guard on its model. Unloading first takes the model off the list, so that no new request gets
//! it, and then waits for those guards. So no reply is cut, and a busy model can't keep another waiting for ever.

use super::config::{Config, PresetFor};
use super::metrics::Metrics;
use super::offers::{Offer, Offers};
use super::partings::Partings;
use super::problem::{Problem, blocking};
use super::queue::Queue;
use super::served::{Loaded, Served};
use crate::{ErrorKind, Host, Preset, Result, Runtime};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::sync::{OwnedMutexGuard, RwLock};

/// Idle models make way once all weights would take more than this many thirds of the memory, since K/V needs room.
const WEIGHTS_THIRDS: u64 = 2;
/// How often a model that is to be unloaded is looked at.
const RETIRING_PAUSE: Duration = Duration::from_millis(20);

pub struct Models {
    pub offers: Offers,
    host: Host,
    preset_for: PresetFor,
    metrics: Arc<Metrics>,
    /// With the latest used last.
    residents: Mutex<Vec<Resident>>,
    /// Held by whoever loads or unloads.
    changing: Arc<tokio::sync::Mutex<()>>,
    /// The requests that wait for that.
    waiting: Queue,
}

/// Whether the default model can be unloaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ownership {
    /// The caller keeps it, so that would free nothing.
    Shared,
    Sole,
}

struct Resident {
    loaded: Arc<Loaded>,
    users: Arc<RwLock<()>>,
    ownership: Ownership,
    is_retiring: bool,
}

impl Models {
    pub fn new(default: Runtime, ownership: Ownership, config: &Config, metrics: Arc<Metrics>) -> Result<Self> {
        let offers = Offers::new(&default, config)?;
        let preset_for = presets(&default, config);
        let host = default.host().clone();
        let first = Resident::new(offers.default().clone(), default, config.preset.clone(), ownership);
        Ok(Self {
            offers,
            host,
            preset_for,
            metrics,
            residents: Mutex::new(vec![first]),
            changing: Arc::default(),
            waiting: Queue::new(config.max_queue)?,
        })
    }

    pub async fn serve(self: &Arc<Self>, offer: Arc<Offer>) -> Result<Served, Problem> {
        if let Some(served) = self.take_up(&offer) {
            return Ok(served);
        }
        let place = self.waiting.enter()?;
        let changing = self.changing.clone().lock_owned().await;
        drop(place);
        // A client that goes mustn't stop this halfway.
        let loading = tokio::spawn(self.clone().load(offer, changing));
        loading.await.map_err(|_| Problem::from(error!(Model, "the model couldn't be loaded")))?
    }

    /// Unloads a model as soon as it is idle. Until then it serves on, and holds up no other.
    pub fn retire(self: &Arc<Self>, offer: Arc<Offer>) {
        let mut residents = self.residents();
        let can_go = |one: &&mut Resident| one.is_for(&offer) && one.ownership == Ownership::Sole && !one.is_retiring;
        let Some(resident) = residents.iter_mut().find(can_go) else { return };
        resident.is_retiring = true;
        let models = self.clone();
        tokio::spawn(async move {
            let is_it = |resident: &Resident| resident.is_for(&offer) && resident.is_retiring;
            while models.residents().iter().any(is_it) {
                tokio::time::sleep(RETIRING_PAUSE).await;
                let _changing = models.changing.lock().await;
                models.unload_first(|resident| is_it(resident) && resident.is_idle()).await;
            }
        });
    }

    /// All that are loaded now. This counts as no use of them.
    pub fn loaded(&self) -> Vec<Served> {
        self.residents().iter().map(Resident::serve).collect()
    }

    fn take_up(&self, offer: &Arc<Offer>) -> Option<Served> {
        let mut residents = self.residents();
        let index = residents.iter().position(|resident| resident.is_for(offer))?;
        residents[index..].rotate_left(1);
        residents.last().map(Resident::serve)
    }

    async fn load(self: Arc<Self>, offer: Arc<Offer>, _changing: OwnedMutexGuard<()>) -> Result<Served, Problem> {
        if let Some(served) = self.take_up(&offer) {
            return Ok(served);
        }
        let memory = self.host.memory();
        let kept_bytes: u64 = self.residents().iter().filter_map(Resident::weight_bytes_if_kept).sum();
        // There is no call to unload anything for a model that wouldn't fit alone, though its experts may.
        let may_fit = kept_bytes + offer.card.weight_bytes < memory.total_bytes;
        while may_fit && self.is_crowded_with(&offer) && self.unload_first(Resident::is_idle).await {}
        loop {
            let (models, wanted) = (self.clone(), offer.clone());
            match blocking(move || Ok(models.open(wanted))).await? {
                Ok(resident) => {
                    let served = resident.serve();
                    self.residents().push(resident);
                    return Ok(served);
                }
                Err(cause) if cause.kind() == ErrorKind::Memory && may_fit && self.make_way().await => {}
                Err(cause) => return Err(cause.within(format_args!("{}: ", offer.card.name)).into()),
            }
        }
    }

    fn is_crowded_with(&self, offer: &Offer) -> bool {
        let memory = self.host.memory();
        memory.weight_bytes + offer.card.weight_bytes > memory.total_bytes / 3 * WEIGHTS_THIRDS
    }

    fn open(&self, offer: Arc<Offer>) -> Result<Resident> {
        let runtime = Runtime::open_on(&self.host, offer.options.clone())?;
        let preset = (self.preset_for)(&runtime)?;
        Ok(Resident::new(offer, runtime, preset, Ownership::Sole))
    }

    async fn make_way(&self) -> bool {
        self.unload_first(Resident::is_idle).await || self.unload_first(|_| true).await
    }

    /// Of those that are `picked`, the one that was used longest ago. Says whether there was one.
    async fn unload_first(&self, picked: impl Fn(&Resident) -> bool) -> bool {
        let can_go = |resident: &mut Resident| resident.ownership == Ownership::Sole && picked(resident);
        let Some(resident) = self.residents().extract_if(.., can_go).next() else { return false };
        drop(resident.users.write().await);
        let metrics = self.metrics.clone();
        // Dropping a runtime waits for its K/V to reach the disk.
        let unloading = blocking(move || {
            let Resident { loaded, .. } = resident;
            metrics.retire(&loaded.runtime.status()?);
            Ok(())
        });
        // One whose engine has stopped has no counts left to keep.
        let _ = unloading.await;
        true
    }

    fn residents(&self) -> MutexGuard<'_, Vec<Resident>> {
        self.residents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The default model keeps its own, even if it is loaded again.
fn presets(default: &Runtime, config: &Config) -> PresetFor {
    let default_name = default.saved_model().name;
    let Config { preset, preset_for, .. } = config.clone();
    Arc::new(move |runtime| {
        let mut preset = preset.clone();
        match &preset_for {
            _ if runtime.saved_model().name == default_name => {}
            Some(make) => preset = make(runtime)?,
            None => preset.settings.sampling = runtime.settings().sampling,
        }
        Ok(preset)
    })
}

impl Resident {
    fn new(offer: Arc<Offer>, runtime: Runtime, preset: Preset, ownership: Ownership) -> Self {
        let loaded = Loaded { offer, runtime, preset, partings: Partings::default() };
        Self { loaded: loaded.into(), users: Arc::default(), ownership, is_retiring: false }
    }

    fn serve(&self) -> Served {
        let guard = self.users.clone().try_read_owned().expect("only a model that is off the list is waited for");
        Served::new(self.loaded.clone(), guard)
    }

    fn is_for(&self, offer: &Arc<Offer>) -> bool {
        Arc::ptr_eq(&self.loaded.offer, offer)
    }

    fn is_idle(&self) -> bool {
        self.users.try_write().is_ok()
    }

    fn weight_bytes_if_kept(&self) -> Option<u64> {
        (self.ownership == Ownership::Shared).then_some(self.loaded.offer.card.weight_bytes)
    }
}
