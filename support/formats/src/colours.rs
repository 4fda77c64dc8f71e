//! The colour of each kind of label, in every drawing.

/// The kind, the name of its colour, and the colour. The last is for all others.
pub const COLOURS: [(&str, &str, [u8; 3]); 11] = [
    ("on-cpu", "red", [245, 135, 105]),
    ("runnable", "yellow", [240, 210, 85]),
    ("sleep", "blue", [135, 180, 240]),
    ("io", "green", [120, 205, 145]),
    ("blocked", "purple", [195, 150, 235]),
    ("stopped", "brown", [200, 170, 135]),
    ("lock", "orange", [250, 170, 80]),
    ("listener", "teal", [110, 205, 205]),
    ("off-cpu", "blue", [150, 175, 225]),
    ("none", "sand", [240, 185, 125]),
    ("unknown", "grey", [190, 190, 190]),
];
pub const GREY: usize = COLOURS.len() - 1;

pub fn colour_of(kind: &str) -> usize {
    COLOURS.iter().position(|colour| colour.0 == kind).unwrap_or(GREY)
}
