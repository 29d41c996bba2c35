//! Reads a preset's `preset.yaml`.

use weir_policy::Diagnostic;
use weir_yaml::{Errors, choice, record};

use super::{File, Focus, Folder, Role};

choice!(Role, "role", {
    "trap" => Role::Trap, "What goes wrong.";
    "cure" => Role::Cure, "What puts it right.";
});

choice!(File, "file", {
    "scenario" => File::Scenario, "The scenario.";
    "policy" => File::Policy, "Each policy that has the number.";
});

choice!(Focus, "chart", {
    "load" => Focus::Load, "Demand, offered load and goodput.";
    "cost" => Focus::Cost, "Requests against cost.";
    "in_flight" => Focus::InFlight, "In flight and queued.";
    "groups" => Focus::Groups, "Goodput by group.";
    "latency" => Focus::Latency, "Latency.";
});

record! {
    /// A problem and its cure.
    struct Preset {
        /// A few words.
        required title: String,
        /// Two or three sentences, with no results in them.
        required blurb: String,
        /// The chart that tells its story.
        required focus: Focus,
        /// The trap, then its cure, then any others.
        required variants: Vec<Variant>,
        /// The numbers worth playing with.
        required sliders: Vec<Slider>,
    }

    /// One way to meet the scenario.
    struct Variant {
        /// Names it in a link.
        required slug: String,
        /// Names it on the page.
        required label: String,
        /// Left out for a variant that is neither.
        optional role: Role,
        /// A file of the folder, without `.yaml`.
        required policy: String,
        /// Replaces every group's retry behaviour.
        optional retry: String,
    }

    /// A number in a file.
    struct Slider {
        /// Names it on the page.
        required label: String,
        /// Where the number is.
        required file: File,
        /// Such as `limits.api.token_bucket.rate`.
        required path: String,
        /// The least value.
        required min: f64,
        /// The greatest value.
        required max: f64,
        /// The distance between values.
        required step: f64,
    }
}

pub(super) fn read(folder: &Folder) -> Result<super::Preset, Vec<Diagnostic>> {
    weir_yaml::read(folder.preset, "preset", |written: Preset, errors| {
        super::Preset {
            slug: folder.slug.to_owned(),
            title: written.title.or(String::new()),
            blurb: written.blurb.or(String::new()),
            scenario: folder.scenario.to_owned(),
            variants: (written.variants.items().iter())
                .filter_map(|written| variant(written, folder, errors))
                .collect(),
            sliders: written.sliders.items().iter().map(slider).collect(),
            focus: written.focus.or(Focus::Load),
        }
    })
}

fn variant(written: &Variant, folder: &Folder, errors: &mut Errors) -> Option<super::Variant> {
    let name = written.policy.value.as_ref()?;
    let Some((_, policy)) = folder
        .policies
        .iter()
        .find(|(known, _)| *known == name.value)
    else {
        errors.unknown(
            name.place,
            "policy",
            name,
            folder.policies.iter().map(|(name, _)| *name),
        );
        return None;
    };
    Some(super::Variant {
        slug: written.slug.get()?.clone(),
        label: written.label.get()?.clone(),
        role: written.role.or(Role::Other),
        policy: (*policy).to_owned(),
        retry: written.retry.get().cloned(),
    })
}

fn slider(written: &Slider) -> super::Slider {
    super::Slider {
        label: written.label.or(String::new()),
        file: written.file.or(File::Scenario),
        min: written.min.or(0.0),
        max: written.max.or(0.0),
        step: written.step.or(0.0),
        path: written.path.or(String::new()),
    }
}
