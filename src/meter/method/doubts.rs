//! The warnings that a device's measurements can earn, each with its cause and its fix.

use super::phases::{Span, total_seconds};
use super::{Conditions, Energy};
use crate::meter::sensor::{Device, Fault};
use crate::record::{Warning, text};

/// Each edge is uncertain by a part of one reading.
const FEWEST_READINGS: u64 = 8;
const DISAGREEMENT: f64 = 0.1;
/// Many cards report power as the mean of the last second, which puts it half a second behind.
const POWER_LAG_SECONDS: f64 = 0.5;
const THROTTLED_SHARE: f64 = 0.01;
const MIB: f64 = 1024.0 * 1024.0;
/// More than a driver reserves and a desktop usually takes.
const UNEXPLAINED_BYTES: f64 = 1536.0 * MIB;
const LEFT_BYTES: f64 = 256.0 * MIB;

fn code_and_cause(fault: Fault) -> (&'static str, &'static str) {
    match fault {
        Fault::Unsupported => ("power_fallback", "has no energy counter"),
        Fault::Failed => ("sensor_failed", "could not be read"),
        Fault::Nonsense => ("sensor_nonsense", "gave impossible readings"),
        Fault::Reset => ("counter_reset", "reset its energy counter"),
        Fault::Frozen => ("counter_frozen", "had its energy counter stand still for more than 1s"),
        Fault::Slow => ("sensor_slow", "answered too slowly to time its counter"),
        Fault::Silent => ("sensor_silent", "gave no reading for too long"),
    }
}

fn sensor_fix(device: &Device) -> String {
    if device.paces_itself() {
        format!(
            "Its command must keep printing and flushing one number of watts a line; see {}.log",
            device.name
        )
    } else {
        "Check the device with `llem doctor` and `dmesg`, and do not suspend llem".to_owned()
    }
}

/// Why the energy is absent, comes from the fallback, or rests on fewer readings than it should.
pub fn sensor(device: &Device, energy: Energy) -> Option<Warning> {
    let (name, fix) = (&device.name, sensor_fix(device));
    let warn = |fault, outcome: &str| {
        let (code, cause) = code_and_cause(fault);
        Some(Warning::new(code, format!("{name} {cause}, so {outcome}")))
    };
    let fallback = "its energy is integrated from power readings";
    match (energy.counter, energy.power) {
        (Err(Fault::Unsupported), Err(Fault::Unsupported)) => {
            warn(Fault::Failed, &format!("its energy is absent. {fix}"))
        }
        (Err(Fault::Unsupported), Err(fault)) | (Err(fault), Err(_)) => {
            warn(fault, &format!("its energy is absent. {fix}"))
        }
        (Err(Fault::Unsupported), Ok(_)) if device.expects_counter => warn(
            Fault::Unsupported,
            &format!("{fallback}, which can miss short bursts. Use long windows and several cycles"),
        ),
        (Err(fault), Ok(_)) if device.expects_counter => warn(fault, &format!("{fallback}. {fix}")),
        (Ok(sum), _) | (_, Ok(sum)) => {
            let (_, cause) = code_and_cause(sum.mended?);
            let message =
                format!("{name} {cause} at some point, but the readings around that time cover it. {fix}");
            Some(Warning::new("sensor_gap", message))
        }
    }
}

fn readings_per_span(energy: Energy, spans: &[Span]) -> Option<u64> {
    Some(energy.best()?.readings / spans.len().max(1) as u64)
}

pub fn is_short(energy: Energy, spans: &[Span]) -> bool {
    readings_per_span(energy, spans).is_some_and(|readings| readings < FEWEST_READINGS)
}

pub fn short_window(device: &Device, energy: Energy, window: &[Span]) -> Option<Warning> {
    let readings = readings_per_span(energy, window).filter(|_| is_short(energy, window))?;
    let how = if device.paces_itself() {
        ", or have the meter print more often"
    } else {
        " (3s at the default `interval_seconds`)"
    };
    let message = format!(
        "a window of {} holds {} of {}, too few to place its edges. Repeat the work inside one \
         window until it holds 30 or more{how}",
        text::duration(total_seconds(window) / window.len().max(1) as f64),
        text::counted(readings as usize, "reading"),
        device.name,
    );
    Some(Warning::new("short_window", message))
}

/// A reading that spans an edge is shared out by time, which evens out the power of its two sides.
pub fn short_phases(device: &Device, names: &[&str]) -> Option<Warning> {
    let first = names.first()?;
    let others = match names.len() - 1 {
        0 => String::new(),
        more => format!(" (and {more} more)"),
    };
    let message = format!(
        "phase {first}{others} holds fewer than {FEWEST_READINGS} readings of {} at a time, so its joules are \
         blurred with those before and after it; the window's stand. Repeat its work between one pair of marks",
        device.name
    );
    Some(Warning::new("short_phase", message))
}

pub fn disagreement(
    device: &Device,
    energy: Energy,
    conditions: &Conditions,
    window: &[Span],
) -> Option<Warning> {
    let (counter, power) = (energy.counter.ok()?.joules, energy.power.ok()?.joules);
    let lag_joules = POWER_LAG_SECONDS * conditions.swing_watts() * window.len() as f64;
    ((counter - power).abs() > DISAGREEMENT * counter.max(power) + lag_joules).then(|| {
        let message = format!(
            "{}'s counter gives {counter:.1} J, which is reported, but its power readings give {power:.1} J. \
             Use a longer window; if they still disagree, check the card against an outside meter",
            device.name
        );
        Warning::new("counter_power_disagree", message)
    })
}

pub fn throttled(device: &Device, conditions: &Conditions, window: &[Span]) -> Option<Warning> {
    (conditions.unasked_seconds > THROTTLED_SHARE * total_seconds(window)).then(|| {
        let message = format!(
            "{} was slowed for {} by {}. Improve its cooling, or choose `gpu.clock_mhz` or \
             `gpu.power_limit_watts` so that all runs meet the same limit",
            device.name,
            text::duration(conditions.unasked_seconds),
            conditions.unasked_reasons().join(" and "),
        );
        Warning::new("throttled", message)
    })
}

pub fn started_hot(device: &Device, conditions: &Conditions, idle: f64, margin: f64) -> Option<Warning> {
    let start = conditions.start_celsius.filter(|&start| start > idle + margin)?;
    let message = format!(
        "{} started at {start:.0} °C and idles at {idle:.0} °C; a warm chip draws more. \
         Set `execution.cool_down`, or lengthen the gaps",
        device.name
    );
    Some(Warning::new("started_hot", message))
}

/// Another process on the GPU, or memory that no listed process explains.
pub fn company(device: &Device, conditions: &Conditions) -> Option<Warning> {
    let (before, after) =
        (conditions.usage_before.unwrap_or_default(), conditions.usage_after.unwrap_or_default());
    let times = [
        (before.processes > 0, "before"),
        (conditions.saw_strangers, "during"),
        (after.processes > 0, "after"),
    ];
    let when: Vec<_> = times.iter().filter(|(seen, _)| *seen).map(|&(_, when)| when).collect();
    let (name, fix) = (&device.name, "Find the owner with `nvidia-smi` or `amd-smi`, and stop it");
    if !when.is_empty() {
        let when = when.join(" and ");
        let message =
            format!("another process was on {name} {when} the attempt; its energy is counted too. {fix}");
        return Some(Warning::new("gpu_shared", message));
    }
    let held = before.memory_bytes?;
    let message = match after.memory_bytes.map(|after| after - held).filter(|&left| left > LEFT_BYTES) {
        Some(left) => format!("the attempt left {:.0} MiB of memory in use on {name}. {fix}", left / MIB),
        None if held > UNEXPLAINED_BYTES => {
            format!("{:.0} MiB of memory was in use on {name} before the attempt. {fix}", held / MIB)
        }
        None => return None,
    };
    Some(Warning::new("gpu_memory_left", message))
}

pub fn shared_board(device: &Device) -> Warning {
    let message = format!(
        "the experiment has only a slice or one die of {}, but the whole board's energy is counted. \
         Keep the rest idle, or use the whole board",
        device.name
    );
    Warning::new("shared_board", message)
}

pub fn other_gpus(seen: &str) -> Warning {
    let message = format!(
        "the experiment sees only {seen}, but `measurement.gpus` charges other GPUs, so the energy of its \
         work is left out. Make that list and CUDA_VISIBLE_DEVICES agree"
    );
    Warning::new("other_gpus_charged", message)
}

pub fn below_idle(mean_watts: f64, idle_watts: f64) -> Option<Warning> {
    (mean_watts < 0.9 * idle_watts).then(|| {
        let message = format!(
            "the mean of {mean_watts:.1} W is below the idle {idle_watts:.1} W, so `net_joules` is negative. \
             Measure the baseline on a quiet machine, with a longer `measurement.baseline_seconds`"
        );
        Warning::new("below_idle", message)
    })
}
