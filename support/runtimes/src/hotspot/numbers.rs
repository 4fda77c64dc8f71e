//! HotSpot's packed numbers, of one to five bytes. A high byte says that another follows.

/// The lowest high byte.
const HIGH: u8 = 192;

pub struct Numbers<'a> {
    bytes: &'a [u8],
    /// From Java 20 on no byte is zero.
    lowest: u8,
}

impl<'a> Numbers<'a> {
    pub fn new(bytes: &'a [u8], major: u32) -> Self {
        Self { bytes, lowest: (major >= 20).into() }
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for shift in (0..=24).step_by(6) {
            let byte = self.byte()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.lowest)?) << shift);
            if byte < HIGH {
                break;
            }
        }
        Some(sum)
    }

    /// The lowest bit is the sign.
    pub fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|it| (it >> 1) as i32 ^ -((it & 1) as i32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_versions_leave_out_the_zero_byte() {
        let all = |bytes, major| {
            let mut numbers = Numbers::new(bytes, major);
            Vec::from_iter(std::iter::from_fn(|| numbers.unsigned()))
        };
        assert_eq!(all(&[0, 191, 192, 0, 200, 2, 255], 17), [0, 191, 192, 328]);
        assert_eq!(all(&[1, 191, 192, 1, 200, 2, 0, 1], 21), [0, 190, 191, 263]);
        assert_eq!(Numbers::new(&[5], 17).signed(), Some(-3));
    }
}
