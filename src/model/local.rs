//! From any path that someone would give for a model to the folder or file that it is read from.

use super::folder::{self, CONFIG, WEIGHTS};
use super::gguf::{self, names};
use crate::error::{Error, Result, Setting};
use crate::files;
use std::io::Read;
use std::path::{Path, PathBuf};

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const WEIGHT_ENDINGS: [&str; 4] = [".safetensors", ".bin", ".pt", ".pth"];
/// How many of a folder's models an error names.
const MOST_NAMED: usize = 12;

pub fn resolve(path: &Path) -> Result<PathBuf> {
    if path.is_dir() { in_folder(path) } else { of_file(path) }.map_err(|cause| cause.about(Setting::Model))
}

fn in_folder(path: &Path) -> Result<PathBuf> {
    if let Some(snapshot) = snapshot_in(path) {
        return in_folder(&snapshot);
    }
    if is_checkpoint(path) {
        for name in folder::shards(path)? {
            refuse_pointer(&path.join(name))?;
        }
        return Ok(path.into());
    }
    let names = names_in(path);
    let mut models: Vec<&String> = names::models(&names).collect();
    models.extend(names.iter().filter(|name| holds_a_model(&path.join(name))));
    match models[..] {
        [only] => resolve(&path.join(only)),
        [] => Err(no_model(path, &names)),
        _ => {
            let named: Vec<&str> = models.iter().take(MOST_NAMED).map(|name| name.as_str()).collect();
            Err(error!(Model, "{} holds {} models", path.display(), models.len())
                .with_hint(format!("give the path of one, such as {}", named.join(", "))))
        }
    }
}

fn of_file(path: &Path) -> Result<PathBuf> {
    refuse_pointer(path)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ensure!(
        !name.contains(".gguf.part"),
        error!(Model, "{} is a piece of a file", path.display())
            .with_hint("join the pieces with `cat`, in their order")
    );
    if names::is_gguf(&name) || begins_with(path, gguf::MAGIC) {
        let first = path.with_file_name(&names::parts(&name)[0]);
        ensure!(first.exists(), gguf::missing_part(&first));
        return Ok(first);
    }
    match path.parent() {
        Some(folder) if folder.join(CONFIG).exists() || name.starts_with("adapter_") => {
            let model = in_folder(folder)?;
            let is_its_own = folder::shards(&model).is_ok_and(|shards| shards.contains(&*name));
            ensure!(
                is_its_own || !WEIGHT_ENDINGS.iter().any(|ending| name.ends_with(ending)),
                error!(Model, "{} isn't among the weights of the model beside it", path.display()).with_hint(format!(
                    "give {} for that model, or make this a checkpoint's {WEIGHTS}",
                    model.display()
                ))
            );
            Ok(model)
        }
        _ if name.ends_with(".safetensors") => Err(error!(Model, "{} has no {CONFIG} beside it", path.display())
            .with_hint("give a checkpoint's whole folder, with its configuration and its tokenizer")),
        _ => Err(error!(Model, "{} isn't a GGUF file", path.display())
            .with_hint("give a .gguf file or a checkpoint's folder")),
    }
}

fn is_checkpoint(path: &Path) -> bool {
    [WEIGHTS, folder::INDEX].iter().any(|name| path.join(name).exists())
}

fn holds_a_model(path: &Path) -> bool {
    path.is_dir()
        && (is_checkpoint(path) || snapshot_in(path).is_some() || names::models(&names_in(path)).next().is_some())
}

/// The files of a repository's folder in the hub's cache.
fn snapshot_in(path: &Path) -> Option<PathBuf> {
    let commit = std::fs::read_to_string(path.join("refs/main")).unwrap_or_default();
    let snapshots = path.join("snapshots");
    let main = Some(snapshots.join(commit.trim())).filter(|main| main.is_dir());
    main.or(Some(snapshots)).filter(|folder| folder.is_dir() && path.join("blobs").is_dir())
}

fn no_model(path: &Path, names: &[String]) -> Error {
    let has = |endings: &[&str]| names.iter().any(|name| endings.iter().any(|ending| name.ends_with(ending)));
    let (what, hint) = if has(&["adapter_config.json"]) {
        ("holds a LoRA adapter, not a model", "merge it into its base model, and give the folder of that")
    } else if has(&WEIGHT_ENDINGS) && !has(&[".safetensors"]) {
        ("has its weights in PyTorch's own format", "get the model as safetensors or as a GGUF file")
    } else {
        ("has no model.safetensors and no .gguf file", "give a checkpoint's folder or a .gguf file")
    };
    error!(Model, "{} {what}", path.display()).with_hint(hint)
}

fn refuse_pointer(path: &Path) -> Result<()> {
    ensure!(
        !begins_with(path, LFS_POINTER),
        error!(Model, "{} is only a Git LFS pointer", path.display()).with_hint("run `git lfs pull` in its folder")
    );
    Ok(())
}

fn begins_with(path: &Path, start: &[u8]) -> bool {
    let mut own = vec![0; start.len()];
    path.is_file() && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut own)).is_ok() && own == start
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> =
        files::entries(folder).filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}
