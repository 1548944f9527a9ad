//! What the names of GGUF files tell: which are parts of one model, and what type each model has.

const ENDING: &str = ".gguf";
const SEPARATORS: [char; 3] = ['-', '.', '_'];

/// The types to take when none is asked for, best first. The first few balance size and accuracy.
pub const USUAL_TAGS: [&str; 22] = [
    "Q4_K_M", "Q4_K_S", "Q4_K_XL", "Q4_K", "MXFP4", "Q4_0", "IQ4_XS", "IQ4_NL", "Q4", "Q5_K_M", "Q5_K_S", "Q6_K",
    "Q8_0", "Q8", "Q5_0", "Q4_1", "Q3_K_M", "Q2_K", "BF16", "F16", "FP16", "F32",
];
/// The types to offer in place of a very small one, smallest first.
pub const SMALL_TAGS: [&str; 3] = ["Q2_K", "Q3_K_S", "Q3_K_M"];

/// A name such as `model-00002-of-00003.gguf`, taken apart.
struct Part<'a> {
    stem: &'a str,
    number: usize,
    count: usize,
}

impl<'a> Part<'a> {
    fn of(name: &'a str) -> Option<Self> {
        let (front, count) = name.strip_suffix(ENDING)?.rsplit_once("-of-")?;
        let (stem, number) = front.rsplit_once('-')?;
        let read = |digits: &str| digits.parse().ok().filter(|_| digits.len() == 5);
        let part = Self { stem, number: read(number)?, count: read(count)? };
        (1..=part.count).contains(&part.number).then_some(part)
    }
}

pub fn is_gguf(name: &str) -> bool {
    name.to_lowercase().ends_with(ENDING)
}

/// The names of all the files of the model that `name` is of, in order.
pub fn parts(name: &str) -> Vec<String> {
    match Part::of(name) {
        Some(Part { stem, count, .. }) => {
            (1..=count).map(|number| format!("{stem}-{number:05}-of-{count:05}{ENDING}")).collect()
        }
        None => vec![name.into()],
    }
}

/// Those that begin a model. Vision projectors and importance matrices are no models.
pub fn models(names: &[String]) -> impl Iterator<Item = &String> {
    names.iter().filter(|name| {
        let stem = stem(name);
        let is_matrix = up_to_type(&stem).ends_with("imatrix") || stem.starts_with("imatrix_");
        let is_other = is_matrix || stem.contains("mmproj");
        is_gguf(name) && !is_other && Part::of(name).is_none_or(|part| part.number == 1)
    })
}

/// The model whose name ends in the tag. A tag may also be the name of any of its files.
pub fn with_tag<'a>(names: &'a [String], tag: &str) -> Option<&'a String> {
    let fits = |name: &&String| {
        if is_gguf(tag) {
            let [name, first] = [name, &parts(tag)[0]].map(|path| format!("/{}", path.to_lowercase()));
            return name.ends_with(&first);
        }
        let stem = stem(name);
        let mut fronts =
            [&stem, up_to_type(&stem)].into_iter().filter_map(|stem| stem.strip_suffix(&tag.to_lowercase()));
        fronts.any(|front| front.is_empty() || front.ends_with(SEPARATORS))
    };
    models(names).filter(fits).min_by_key(|name| (stem(name).len(), name.len()))
}

/// The tag to take when none is asked for.
pub fn usual_tag(names: &[String]) -> Option<String> {
    if let Some(tag) = USUAL_TAGS.into_iter().find(|tag| with_tag(names, tag).is_some()) {
        return Some(tag.into());
    }
    match models(names).collect::<Vec<_>>()[..] {
        [only] => Some(file_name(only).into()),
        _ => None,
    }
}

/// A tag that stands for this one of `names`: its type if that is enough, or else its file's name.
pub fn tag_of(names: &[String], name: &str) -> String {
    let usual = USUAL_TAGS.into_iter().find(|tag| with_tag(names, tag).is_some_and(|found| found == name));
    usual.unwrap_or(file_name(name)).into()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// In small letters, without its folder, its part and its ending.
fn stem(name: &str) -> String {
    let name = file_name(name).to_lowercase();
    Part::of(&name).map_or(name.trim_end_matches(ENDING), |part| part.stem).into()
}

/// After a quantized type, `imatrix` or `imat` says only how the model was made. This takes that off a stem.
fn up_to_type(stem: &str) -> &str {
    let is_type = |word: &str| matches!(word.as_bytes(), [b'q', b'1'..=b'8', ..] | [b'i', b'q', b'1'..=b'4', ..]);
    match stem.rsplit_once(SEPARATORS) {
        Some((front, "imatrix" | "imat")) if front.split(SEPARATORS).any(is_type) => front,
        _ => stem,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_finds_the_first_file_of_its_model() {
        let names = [
            "mmproj-F16.gguf",
            "m-UD-Q4_K_M.gguf",
            "m-Q4_K_M.gguf",
            "m-BF16.gguf",
            "Q8_0/m-Q8_0-00002-of-00002.gguf",
            "Q8_0/m-Q8_0-00001-of-00002.gguf",
        ]
        .map(String::from);
        for (tag, index) in [
            ("q4_k_m", Some(2)),
            ("UD-Q4_K_M", Some(1)),
            ("Q8_0", Some(5)),
            ("m-Q8_0-00002-of-00002.gguf", Some(5)),
            ("M-bf16.gguf", Some(3)),
            ("F16", None),
        ] {
            assert_eq!(with_tag(&names, tag), index.map(|index| &names[index]), "{tag}");
        }
        assert_eq!(usual_tag(&names).unwrap(), "Q4_K_M");
        assert_eq!(usual_tag(&names[3..]).unwrap(), "Q8_0");
        assert_eq!(usual_tag(&["a/odd.gguf".into(), "mmproj.gguf".into()]).unwrap(), "odd.gguf");
    }

    #[test]
    fn a_model_made_with_an_importance_matrix_is_told_from_the_matrix() {
        let matrices =
            ["imatrix.gguf", "imatrix_m.gguf", "Qwen3-imatrix.gguf", "m-BF16.imatrix.gguf"].map(String::from);
        assert_eq!(models(&matrices).next(), None);

        let names =
            ["m-Q4_K_M-imatrix.gguf", "m-Q4_K_M.gguf", "m.IQ4_XS.imatrix.gguf", "m-Q6_K-imat.gguf"].map(String::from);
        for (tag, index) in [("Q4_K_M-imatrix", 0), ("Q4_K_M", 1), ("IQ4_XS", 2), ("Q6_K", 3)] {
            assert_eq!(with_tag(&names, tag), Some(&names[index]), "{tag}");
        }
    }
}
