//! Which GPUs a command sees, by the rules of CUDA and ROCm. Pure.

use anyhow::bail;

pub const CUDA_VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
pub const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
pub const PCI_ORDER: &str = "PCI_BUS_ID";
const ROCR_VISIBLE: &str = "ROCR_VISIBLE_DEVICES";
const HIP_VISIBLE: &str = "HIP_VISIBLE_DEVICES";

/// Looks up a variable as a command would.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Vendor {
    #[default]
    Nvidia,
    Amd,
}

impl Vendor {
    pub fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Nvidia => &[CUDA_VISIBLE],
            Self::Amd => &[ROCR_VISIBLE, HIP_VISIBLE, CUDA_VISIBLE],
        }
    }
}

/// What a program counts as one GPU.
#[derive(Clone, Debug)]
pub struct Slot {
    /// As `nvidia-smi` shows it.
    pub index: u32,
    pub uuid: String,
    pub model: String,
    /// Which meter it is on.
    pub board: usize,
    /// The UUIDs of its MIG devices.
    pub slices: Vec<String>,
}

/// A GPU, or a slice of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Pick {
    /// The UUID under which a command is given it.
    pub id: String,
    pub index: u32,
    pub board: usize,
    is_slice: bool,
}

impl Slot {
    fn pick(&self) -> Pick {
        Pick {
            id: self.uuid.clone(),
            index: self.index,
            board: self.board,
            is_slice: !self.slices.is_empty(),
        }
    }
}

/// In the order of their PCI addresses.
#[derive(Clone, Debug, Default)]
pub struct GpuList {
    pub vendor: Vendor,
    pub slots: Vec<Slot>,
}

impl GpuList {
    pub fn all(&self) -> Vec<Pick> {
        self.slots.iter().map(Slot::pick).collect()
    }

    pub fn uuid_of(&self, board: usize) -> &str {
        self.slots.iter().find(|slot| slot.board == board).map_or("", |slot| &slot.uuid)
    }

    pub fn visible(&self, variables: Variables) -> Vec<Pick> {
        let lists = match self.vendor {
            Vendor::Nvidia => [None, variables(CUDA_VISIBLE)],
            Vendor::Amd => {
                [variables(ROCR_VISIBLE), variables(HIP_VISIBLE).or_else(|| variables(CUDA_VISIBLE))]
            }
        };
        lists.iter().flatten().fold(self.all(), |among, list| {
            let mut picks = Vec::new();
            // The list ends at its first invalid entry.
            for pick in list.split(',').map_while(|word| self.resolve(word.trim(), &among)) {
                if !picks.contains(&pick) {
                    picks.push(pick);
                }
            }
            picks
        })
    }

    /// An index into `among`, the start of a UUID, or a MIG id.
    pub fn resolve(&self, word: &str, among: &[Pick]) -> Option<Pick> {
        let unsigned = word.strip_prefix('+').unwrap_or(word);
        if let Ok(index) = unsigned.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>() {
            return among.get(index).cloned();
        }
        let begins = |uuid: &str, start: &str| {
            start.len() > 4 && uuid.to_lowercase().starts_with(&start.to_lowercase())
        };
        let is_slice = word.starts_with("MIG-");
        // Before driver 470, a slice was `MIG-GPU-UUID/instance/compute`.
        let parent = word.strip_prefix("MIG-").and_then(|rest| rest.split('/').next()).unwrap_or(word);
        let matches =
            |slot: &&Slot| begins(&slot.uuid, parent) || slot.slices.iter().any(|slice| begins(slice, word));
        let slot =
            match (self.slots.iter().filter(matches).collect::<Vec<_>>().as_slice(), self.slots.as_slice()) {
                ([slot], _) => *slot,
                // Listing slices can take privilege; on a lone GPU there is no doubt whose it is.
                ([], [lone]) if is_slice && lone.slices.is_empty() => lone,
                _ => return None,
            };
        Some(if is_slice { Pick { id: word.to_owned(), is_slice, ..slot.pick() } } else { slot.pick() })
    }

    /// By the index that `nvidia-smi` shows, or by UUID.
    pub fn named(&self, word: &str) -> Option<Pick> {
        match word.parse::<u32>() {
            Ok(index) => self.slots.iter().find(|slot| slot.index == index).map(Slot::pick),
            Err(_) => self.resolve(word, &[]),
        }
    }

    /// Whether others may be using the rest of the board.
    pub fn is_partly_used(&self, board: usize, picks: &[Pick]) -> bool {
        let picked = picks.iter().filter(|pick| pick.board == board);
        let dies = self.slots.iter().filter(|slot| slot.board == board).count();
        picked.clone().any(|pick| pick.is_slice) || picked.count() < dies
    }

    /// CUDA numbers GPUs of different models fastest first, by a measure that it does not tell. So
    /// where indices choose among such GPUs, they are only safe once CUDA is told to go by PCI address.
    pub fn needs_pci_order(&self, variables: Variables) -> anyhow::Result<bool> {
        let is_index = |word: &str| word.trim().starts_with(|c: char| c.is_ascii_digit());
        let by_index = variables(CUDA_VISIBLE).is_some_and(|list| list.split(',').any(is_index));
        let mixed = self.slots.windows(2).any(|pair| pair[0].model != pair[1].model);
        let chooses =
            self.vendor == Vendor::Nvidia && by_index && self.visible(variables).len() < self.slots.len();
        match variables(CUDA_ORDER).filter(|order| order != PCI_ORDER) {
            Some(order) if mixed && chooses => bail!(
                "with {CUDA_ORDER}={order} and GPUs of different models, llem cannot tell which an index in \
                 {CUDA_VISIBLE} means; use UUIDs (`llem doctor` lists them), or {CUDA_ORDER}={PCI_ORDER}"
            ),
            _ => Ok(mixed && chooses && variables(CUDA_ORDER).is_none()),
        }
    }

    /// The variables under which a command sees only these.
    pub fn environment(&self, picks: &[Pick]) -> Vec<(String, String)> {
        let list = |word: &dyn Fn((usize, &Pick)) -> String| {
            picks.iter().enumerate().map(word).collect::<Vec<_>>().join(",")
        };
        if self.vendor == Vendor::Nvidia {
            return vec![(CUDA_VISIBLE.into(), list(&|(_, pick)| pick.id.clone()))];
        }
        let devices = list(&|(_, pick)| {
            if pick.id.starts_with("GPU-") { pick.id.clone() } else { pick.index.to_string() }
        });
        // HIP's own lists, which may be inherited, count within ROCr's.
        let all = list(&|(position, _)| position.to_string());
        vec![(ROCR_VISIBLE.into(), devices), (HIP_VISIBLE.into(), all.clone()), (CUDA_VISIBLE.into(), all)]
    }

    pub fn describe(picks: &[Pick]) -> String {
        let each: Vec<_> = picks.iter().map(|pick| pick.id.as_str()).collect();
        if each.is_empty() { "none".into() } else { each.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus(vendor: Vendor) -> GpuList {
        let slot = |index: u32, uuid: &str, model: &str, slices: &[&str]| Slot {
            index,
            uuid: uuid.into(),
            model: model.into(),
            board: index as usize,
            slices: slices.iter().map(|slice| slice.to_string()).collect(),
        };
        let slots = vec![
            slot(0, "GPU-aa11", "T4", &[]),
            slot(1, "GPU-aa22", "T4", &[]),
            slot(2, "GPU-bb33", "A100", &["MIG-cc44"]),
        ];
        GpuList { vendor, slots }
    }

    fn lookup<'a>(pairs: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
        |name| pairs.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
    }

    fn boards(vendor: Vendor, pairs: &[(&str, &str)]) -> Vec<usize> {
        gpus(vendor).visible(&lookup(pairs)).iter().map(|pick| pick.board).collect()
    }

    #[test]
    fn cuda_visible_devices_is_read_in_all_its_forms() {
        let cases: [(&str, &[usize]); 12] = [
            ("", &[]),
            ("-1", &[]),
            ("NoDevFiles", &[]),
            ("2, 0", &[2, 0]),
            ("0,7,1", &[0]),
            ("1,1,", &[1]),
            ("GPU-aa2,GPU-BB33", &[1, 2]),
            ("GPU-aa", &[]),
            ("GPU-aa11,GPU-ff,1", &[0]),
            ("MIG-cc44", &[2]),
            ("MIG-GPU-bb33/1/0", &[2]),
            ("MIG-dd", &[]),
        ];
        for (list, expected) in cases {
            assert_eq!(boards(Vendor::Nvidia, &[(CUDA_VISIBLE, list)]), expected, "{list:?}");
        }
        assert_eq!(boards(Vendor::Nvidia, &[]), [0, 1, 2]);
    }

    #[test]
    fn hip_counts_within_what_rocr_shows() {
        assert_eq!(
            boards(Vendor::Amd, &[(ROCR_VISIBLE, "2,1"), (HIP_VISIBLE, "1"), (CUDA_VISIBLE, "0")]),
            [1]
        );
    }

    #[test]
    fn indices_among_different_models_need_a_known_order() {
        let needs = |pairs: &[(&str, &str)]| gpus(Vendor::Nvidia).needs_pci_order(&lookup(pairs)).ok();
        assert_eq!(needs(&[(CUDA_VISIBLE, "1")]), Some(true));
        assert_eq!(needs(&[(CUDA_VISIBLE, "GPU-aa11")]), Some(false));
        assert_eq!(needs(&[(CUDA_VISIBLE, "1"), (CUDA_ORDER, PCI_ORDER)]), Some(false));
        assert_eq!(needs(&[(CUDA_VISIBLE, "1"), (CUDA_ORDER, "FASTEST_FIRST")]), None);
    }
}
