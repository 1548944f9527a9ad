//! What a model's name refers to.

use super::catalog::CATALOG;
use super::gguf::names;
use crate::error::{Error, Result, Setting, suggestion};
use std::path::{Path, PathBuf};

/// As Ollama spells it.
const NO_TAG: &str = "latest";

#[derive(Debug, PartialEq, Eq)]
pub enum Source {
    /// A folder or a GGUF file.
    Local(PathBuf),
    /// With a `tag`, the repository's GGUF file of that type or name.
    Hub { repository: String, tag: Option<String> },
}

impl Source {
    pub fn parse(name: &str) -> Result<Self> {
        if let Some(entry) = CATALOG.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)) {
            return Ok(Self::Hub { repository: entry.repository.into(), tag: None });
        }
        let path = local_path(name);
        if path.exists() {
            let path = std::path::absolute(path).map_err(|cause| error!(Model, "can't find {name}: {cause}"))?;
            return Ok(Self::Local(path));
        }
        match page_on_hub(name) {
            Some(page) => Self::of_page(page).map_err(|cause| cause.about(Setting::Model)),
            // Without a tag, such a name is a mistyped path.
            None if names::is_gguf(name) && !name.contains(':') => Err(not_found(name)),
            None => Self::hub_id(name).ok_or_else(|| not_found(name)),
        }
    }

    /// Reads `owner/model` or `owner/model:tag`.
    fn hub_id(name: &str) -> Option<Self> {
        let (repository, tag) = name.split_once(':').unwrap_or((name, NO_TAG));
        let (owner, model) = repository.split_once('/')?;
        let is_id = is_hub_name(owner) && is_hub_name(model);
        is_id.then(|| Self::Hub { repository: repository.into(), tag: (tag != NO_TAG).then(|| tag.into()) })
    }

    /// Reads the path of a repository's page, or of a folder's or a file's in it.
    fn of_page(page: &str) -> Result<Self> {
        let (path, query) = page.split_once(['?', '#']).unwrap_or((page, ""));
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (id, within) = segments.split_at(segments.len().min(2));
        let Some(Self::Hub { repository, tag }) = Self::hub_id(&id.join("/")) else {
            return Err(error!(Model, "`{path}` isn't a model's page on the hub").with_hint("give its owner/name"));
        };
        let shown_file = query.split('&').find_map(|pair| pair.strip_prefix("show_file_info="));
        let place = match within {
            ["blob" | "resolve" | "tree", revision, place @ ..] => {
                ensure!(
                    *revision == "main",
                    error!(Model, "only a repository's main branch is fetched, not `{revision}`")
                        .with_hint(format!("give {repository}, or download that revision and give its path"))
                );
                place.join("/")
            }
            _ => shown_file.unwrap_or_default().replace("%2F", "/"),
        };
        // Folders of GGUF files are named for their type. Any other file stands for its checkpoint.
        let is_folder = within.first() == Some(&"tree") && !place.is_empty();
        Ok(Self::Hub { repository, tag: if is_folder || names::is_gguf(&place) { Some(place) } else { tag } })
    }
}

/// No shell has expanded `~` in `--model=~/a` or in a program's setting.
fn local_path(name: &str) -> PathBuf {
    let of_url =
        reqwest::Url::parse(name).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
    let in_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    of_url.or(in_home).unwrap_or_else(|| Path::new(name).into())
}

/// What follows the hub's address in a URL, or in Ollama's spelling of a model.
fn page_on_hub(name: &str) -> Option<&str> {
    let address = name.strip_prefix("https://").or(name.strip_prefix("http://")).unwrap_or(name);
    ["huggingface.co/", "www.huggingface.co/", "hf.co/", "hf://"]
        .into_iter()
        .find_map(|host| address.strip_prefix(host))
}

fn is_hub_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn not_found(name: &str) -> Error {
    if name.starts_with("https://") || name.starts_with("http://") {
        return error!(Model, "{name} isn't on the Hugging Face hub")
            .with_hint("download it and give its path, or for a mirror set HF_ENDPOINT and give owner/name")
            .about(Setting::Model);
    }
    let looks_like_path = name.contains('/') || name.ends_with(".gguf");
    if looks_like_path {
        let hint = match name.splitn(3, '/').collect::<Vec<_>>()[..] {
            [owner, model, file] if is_hub_name(owner) && names::is_gguf(file) => {
                format!("check the path, or for a file on the hub give {owner}/{model}:{file}")
            }
            _ => "check the path".into(),
        };
        return error!(Model, "there is no file or folder {name}").with_hint(hint).about(Setting::Model);
    }
    let hint = match suggestion(name, CATALOG.iter().map(|entry| entry.name)) {
        Some(suggestion) => phrase![suggestion],
        None => phrase!["give a name from ", Setting::ListModels, ", a hub id or a path"],
    };
    error!(Model, "there is no model `{name}`").with_hint(hint).about(Setting::Model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_place_on_the_hub_is_read() {
        for (name, tag) in [
            ("a/b:latest", None),
            ("hf.co/a/b:Q8_0", Some("Q8_0")),
            ("huggingface.co/a/b/", None),
            ("https://huggingface.co/a/b?library=x#usage", None),
            ("https://huggingface.co/a/b/tree/main", None),
            ("https://huggingface.co/a/b/tree/main/Q8_0", Some("Q8_0")),
            ("https://huggingface.co/a/b/blob/main/config.json", None),
            ("https://huggingface.co/a/b/resolve/main/c/d.gguf?download=true", Some("c/d.gguf")),
            ("https://huggingface.co/a/b?show_file_info=c%2Fd.gguf", Some("c/d.gguf")),
        ] {
            let expected = Source::Hub { repository: "a/b".into(), tag: tag.map(String::from) };
            assert_eq!(Source::parse(name).unwrap(), expected, "{name}");
        }
        for name in ["hf.co/a", "hf.co/a/b/tree/v2", "hf.co/../b", "https://example.com/a/b"] {
            assert_eq!(Source::parse(name).unwrap_err().setting(), Some(Setting::Model), "{name}");
        }
    }
}
