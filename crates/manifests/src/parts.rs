//! Cuts a stream of text at its `---` lines, without holding more than a piece of a line.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

const PIECE_BYTES: usize = 64 << 10;
const SEPARATOR: &[u8] = b"---";
/// The lines between which `kubectl cluster-info dump` prints a container's log.
const LOG_START: &[u8] = b"==== START logs for container ";
const LOG_END: &str = "==== END logs for container ";

/// Reads as the present part. Logs become blank lines, and every line ends with a line feed.
pub(crate) struct Parts<R> {
    source: BufReader<Chain<Cursor<Vec<u8>>, R>>,
    /// A carriage return in a file whose beginning has no line feed.
    line_end: u8,
    /// What has yet to be handed out of the last line, or of a piece of a long one.
    piece: Cursor<Vec<u8>>,
    is_mid_line: bool,
    is_in_log: bool,
    is_at_separator: bool,
    lines_begun: usize,
}

impl<R: Read> Parts<R> {
    pub fn new(mut source: R) -> io::Result<Self> {
        let mut start = Vec::new();
        source.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut start)?;
        let line_end = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };
        Ok(Self {
            source: BufReader::with_capacity(PIECE_BYTES, Cursor::new(start).chain(source)),
            line_end,
            piece: Cursor::default(),
            is_mid_line: false,
            is_in_log: false,
            is_at_separator: false,
            lines_begun: 0,
        })
    }

    /// Once a part has been read to its end, goes on to the next and returns the number of lines before that.
    pub fn next_part(&mut self) -> Option<usize> {
        std::mem::take(&mut self.is_at_separator).then(|| self.lines_begun - 1)
    }

    /// `false` at the end of the source.
    fn read_piece(&mut self) -> io::Result<bool> {
        self.piece.set_position(0);
        let piece = self.piece.get_mut();
        piece.clear();
        // The end of a log may follow its last words on one line, so that is read whole.
        let limit = if self.is_in_log { u64::MAX } else { PIECE_BYTES as u64 };
        self.source.by_ref().take(limit).read_until(self.line_end, piece)?;
        let Some(last) = piece.last_mut() else { return Ok(false) };
        if *last == self.line_end {
            *last = b'\n';
        }
        let was_mid_line = std::mem::replace(&mut self.is_mid_line, *last != b'\n');
        if was_mid_line {
            return Ok(true);
        }
        self.lines_begun += 1;
        if self.is_in_log || piece.starts_with(LOG_START) {
            self.is_in_log = !String::from_utf8_lossy(piece).contains(LOG_END);
            *piece = b"\n".to_vec();
        } else if piece.strip_prefix(SEPARATOR).is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace)) {
            self.is_at_separator = true;
            self.piece.set_position(SEPARATOR.len() as u64);
        }
        Ok(true)
    }
}

impl<R: Read> Read for Parts<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() && !self.is_at_separator {
            let copied = self.piece.read(&mut buffer[filled..])?;
            filled += copied;
            if copied == 0 && !self.read_piece()? {
                break;
            }
        }
        Ok(filled)
    }
}
