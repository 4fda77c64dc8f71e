//! A capture's numbers, kept exactly to nine decimals.

use xprof_core::Scale;

use crate::text::number;

/// More than a `u128` has.
const MOST_DIGITS: usize = 40;
const ONE: u128 = 10u128.pow(Scale::MOST_DECIMALS);

/// In billionths. Arithmetic saturates, far above the largest total that a profile takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(u128);

impl Amount {
    pub fn whole(number: u64) -> Self {
        Self(u128::from(number) * ONE)
    }

    /// `12`, `12.`, `.5`, `12,5` or `1.25e1`.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(whole) = number(text) {
            return Some(Self::whole(whole));
        }
        let (digits, exponent) = match text.split_once(['e', 'E']) {
            Some((digits, exponent)) => (digits, exponent.parse::<i16>().ok()?),
            None => (text, 0),
        };
        let (whole, fraction) = digits.split_once(['.', ',']).unwrap_or((digits, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let kept = whole.len() as i64 + i64::from(exponent) + i64::from(Scale::MOST_DECIMALS);
        let Ok(kept) = usize::try_from(kept) else { return Some(Self(0)) };
        let digits =
            all().map(|byte| u128::from(byte - b'0')).chain(std::iter::repeat_n(0, MOST_DIGITS));
        let sum =
            digits.take(kept).fold(0u128, |sum, it| sum.saturating_mul(10).saturating_add(it));
        Some(Self(sum.saturating_add(all().nth(kept).is_some_and(|next| next >= b'5').into())))
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    #[must_use]
    pub fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }

    /// How many it takes to write the number.
    pub fn decimals(self) -> u32 {
        let fits = |decimals: &u32| self.0.is_multiple_of(ONE / 10u128.pow(*decimals));
        (0..Scale::MOST_DECIMALS).find(fits).unwrap_or(Scale::MOST_DECIMALS)
    }

    /// Times ten to the power of `decimals`, and rounded. None beyond what every output can hold.
    pub fn scaled(self, decimals: u32) -> Option<u64> {
        let step = ONE / 10u128.pow(decimals);
        i64::try_from(self.0.saturating_add(step / 2) / step).ok().map(i64::unsigned_abs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_number() {
        for (text, thousandths) in [
            ("12", 12_000),
            ("12.", 12_000),
            (".5", 500),
            ("12,25", 12_250),
            ("1.5e-2", 15),
            ("2E3", 2_000_000),
        ] {
            assert_eq!(Amount::parse(text).unwrap().scaled(3), Some(thousandths), "{text}");
        }
        assert_eq!(Amount::parse("0.9999999996"), Some(Amount::whole(1)));
        assert_eq!(Amount::parse("1e999").unwrap().scaled(0), None);
        for text in ["", ".", "-1", "+1", "1,2,3", "nan", "e5", "0x10", "1e"] {
            assert_eq!(Amount::parse(text), None, "{text}");
        }
    }
}
