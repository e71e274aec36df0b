//! A trace's `hash_ids`, which name the blocks of each prompt, as text. Pure.

use super::synthetic;

/// Mooncake's.
pub const USUAL_BLOCK_TOKENS: u32 = 512;

/// A trace does not say how long its blocks are, but each request's length and count of ids bound it.
#[derive(Clone, Copy)]
pub struct BlockSize {
    least: u32,
    /// The least, if a last block that is not full has no id.
    least_without_last: u32,
    most: u32,
}

impl Default for BlockSize {
    fn default() -> Self {
        Self { least: 1, least_without_last: 1, most: u32::MAX }
    }
}

impl BlockSize {
    pub fn add(&mut self, tokens: u32, ids: usize) {
        let Some(ids) = u32::try_from(ids).ok().filter(|&ids| ids > 0) else { return };
        self.least = self.least.max(tokens.div_ceil(ids));
        self.least_without_last = self.least_without_last.max(tokens / ids.saturating_add(1) + 1);
        self.most = self.most.min((tokens - 1).checked_div(ids - 1).unwrap_or(u32::MAX));
    }

    /// A power of two where one fits. None if no size fits every request.
    pub fn tokens(self) -> Option<u32> {
        let (least, loose) = (self.least, self.least_without_last);
        [least.next_power_of_two(), loose.next_power_of_two(), least, loose]
            .into_iter()
            .find(|&size| size <= self.most)
    }
}

/// Equal ids give equal words. What the ids do not cover is named after `request`, and shared with none.
pub fn text(seed: u64, ids: &[String], block_tokens: u32, tokens: u32, request: u64) -> String {
    let named = ids.iter().map(|id| (format!("block {id}"), block_tokens));
    let mut left = tokens;
    let blocks = named.chain([(format!("rest {request}"), tokens)]).map_while(|(name, most)| {
        let words = most.min(left);
        left -= words;
        (words > 0).then(|| synthetic::text(&mut synthetic::named_generator(seed, &name), words))
    });
    blocks.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_a_block_follows_from_the_requests() {
        for (requests, expected) in [
            (&[(6955, 14), (300, 1)][..], Some(512)),
            (&[(502, 32), (9, 1)], Some(16)),
            (&[(1000, 10), (950, 10)], Some(100)),
            (&[(1600, 3), (5119, 9), (5120, 10)], Some(512)),
            (&[(5000, 1), (100, 50)], None),
        ] {
            let mut size = BlockSize::default();
            requests.iter().for_each(|&(tokens, ids)| size.add(tokens, ids));
            assert_eq!(size.tokens(), expected, "{requests:?}");
        }
    }
}
