//! `retake devices`: what `--device` can take here.

use super::flags::Flags;
use super::terminal;
use crate::Result;
use crate::devices::{self, DeviceInfo};
use bytesize::ByteSize;
use serde_json::json;

pub fn run(flags: &Flags) -> Result<()> {
    let survey = devices::survey(&flags.options(None)?)?;
    if !flags.json {
        let heading = ["--device", "name", "kind", ">memory", "driver", ""];
        terminal::line(terminal::table(heading, survey.devices.iter().map(cells)))?;
        return terminal::line(format_args!("\nauto takes {}: {}.", survey.auto, terminal::harmless(&survey.reason)));
    }
    for info in &survey.devices {
        terminal::json(&json!({
            "type": "device",
            "device": info.device.to_string(),
            "name": info.name,
            "kind": info.kind,
            "driver": info.driver,
            "memory_bytes": info.memory_bytes,
            "fault": info.fault,
        }))?;
    }
    terminal::json(&json!({ "type": "auto", "device": survey.auto.to_string(), "reason": survey.reason }))
}

fn cells(info: &DeviceInfo) -> [String; 6] {
    let memory = info.memory_bytes.map_or_else(String::new, |bytes| ByteSize(bytes).to_string());
    let fault = info.fault.as_deref().unwrap_or_default();
    [&info.device.to_string(), &info.name, info.kind, &memory, &info.driver, fault].map(terminal::harmless)
}
