//! Whether a driver runs what a profile builds.

use super::Finding;
use crate::catalog::manifest::Role;
use crate::common::commas;
use crate::common::vendors::VENDORS;
use crate::host::driver::{amd_gpus, nvidia_gpus};
use crate::resolve::Resolver;
use crate::resolve::plan::Plan;
use crate::spec::Request;
use crate::spec::version::Version;

const TOPIC: &str = "driver";
/// The GPUs here.
pub fn gpus() -> Finding {
    let all = [nvidia_gpus(), amd_gpus()].concat();
    Finding::ok("gpus", if all.is_empty() { "none; building needs none".into() } else { commas(all) })
}

/// The verdict on the NVIDIA driver `running`, for `plan`.
pub fn verdict(running: Option<&Version>, plan: Option<&Plan>, resolver: &Resolver) -> Finding {
    let Some(running) = running else { return Finding::ok(TOPIC, "no NVIDIA driver is loaded; building needs none") };
    let toolkit = plan.and_then(|plan| plan.in_role(Role::Toolkit).next());
    let Some((toolkit, needs)) = toolkit.and_then(|it| Some((it, it.fits.driver.as_ref()?))) else {
        return Finding::ok(TOPIC, running.to_string());
    };
    let name = format!("{}-{}", toolkit.name, toolkit.version.series());
    let resolve = |spec: String| {
        resolver
            .resolve(&Request { driver: Some(running.clone()), ..spec.parse::<crate::spec::Spec>().ok()?.into() })
            .ok()
    };
    let is_consumer = nvidia_gpus().iter().any(|model| VENDORS.consumer_cards.iter().any(|word| model.contains(word)));
    let compat_helps = !is_consumer && resolve(format!("{name}+cuda-compat")).is_some();
    let has_compat = plan.is_some_and(|plan| plan.in_role(Role::Driver).next().is_some());
    if running.is_at_least(&needs.paired) {
        Finding::ok(TOPIC, format!("fine: {running} runs {name}"))
    } else if compat_helps && has_compat {
        Finding::ok(TOPIC, format!("fine: {running} runs {name} through cuda-compat"))
    } else if running.is_at_least(&needs.floor) {
        let text =
            format!("fine without PTX JIT: {running} runs the machine code of {name}, but cannot compile its PTX");
        Finding::warning(TOPIC, text, format!("list every GPU in `arch`, or upgrade the driver to {}", needs.paired))
    } else if compat_helps {
        let text = format!("needs `+cuda-compat`: {name} needs driver {}, and this is {running}", needs.floor);
        Finding::problem(TOPIC, text, "add `+cuda-compat` to the spec; it works on data-centre GPUs")
    } else {
        let older =
            resolve(toolkit.name.to_string()).and_then(|plan| Some(plan.package(&toolkit.name)?.version.series()));
        let older: String =
            older.iter().flat_map(|version| [", or use `", &toolkit.name, "-", version.fields(2), "`"]).collect();
        Finding::problem(
            TOPIC,
            format!("cannot run: {name} needs driver {}, and this is {running}", needs.floor),
            format!("upgrade the driver{older}"),
        )
    }
}
