//! Entry points for the fuzz targets, which exist only in a fuzzing build.

/// Reads bytes as a prompt file of each format.
pub fn prompt_file(bytes: &[u8]) {
    crate::batch::parse_every_way(bytes);
}

/// Reads bytes as a K/V file. What comes out can never be larger than what went in.
pub fn kv_file(mut bytes: &[u8]) {
    let len = bytes.len();
    if let Ok(header) = crate::cache::disk::file::Header::read(&mut bytes, len as u64) {
        header.label.id();
        assert!(header.read_layers(&mut bytes).is_ok_and(|layers| layers.len() < len));
    }
}
