//! Opening recordings.

use replay::Recording;

use crate::live::play;

/// Every release must read it.
const STORED: &str = include_str!("recording-v1.json");

fn read(bytes: &[u8]) -> Result<Recording, String> {
    Recording::read(bytes)
}

#[test]
fn the_stored_recording_plays_the_same_however_it_was_saved() {
    let clean = play(&read(STORED.as_bytes()).unwrap(), |_| {});
    assert!(clean.nodes_bought > 0 && clean.waits.pods > 0, "{clean:?}");
    let pretty = |line| format!("{:#}\n\n", serde_json::from_str::<serde_json::Value>(line).unwrap());
    for bytes in [
        format!("\u{feff}{}", STORED.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{STORED}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        STORED.lines().map(pretty).collect::<String>().into_bytes(),
    ] {
        assert_eq!(play(&read(&bytes).unwrap(), |_| {}), clean);
    }
}

#[test]
fn a_recording_opens_wherever_it_was_cut_after_its_first_state() {
    let first_state: usize = STORED.lines().take(2).map(|line| line.len() + 1).sum();
    let mut seconds = 0;
    for length in (first_state..STORED.len()).step_by(7) {
        let recording = read(&STORED.as_bytes()[..length]).unwrap();
        assert!(recording.seconds() >= seconds);
        seconds = recording.seconds();
        let last_line = STORED[..length].lines().last().unwrap();
        assert_eq!(recording.notes.is_empty(), STORED.lines().any(|line| line == last_line));
    }
    assert!(seconds > 1);
    for length in [STORED.len(), STORED.len() - 4] {
        let with_zeros = read(&[&STORED.as_bytes()[..length], &[0; 99]].concat()).unwrap();
        assert!(with_zeros.seconds() > 100 && with_zeros.notes[0].contains("cut short"));
    }
    let error = read(&STORED.as_bytes()[..first_state - 9]).err().unwrap();
    assert_eq!(error, "it ends before the cluster's first state is complete");
}

#[test]
fn bad_recordings_are_refused_with_the_place_and_the_cause() {
    let header = r#"{"kind": "ClusterAutoscalerRecording", "version": 1}"#;
    let workload = r#""workloads": [{"id": 1, "pod": {"metadata": {"name": "a"}}}]"#;
    for (text, message) in [
        (String::new(), "it is empty"),
        ("kind: Pod".to_owned(), "it is not a recording"),
        (header.replace('1', "2"), "has version 2; this release reads up to 1"),
        (format!(r#"{header} {{"at": 0}} {{"at": "soon"}}"#), "entry 3: at: invalid type"),
        (format!(r#"{header} {{"at": 0}} {{"at": 9}} {{"at": 8}}"#), "entry 4: at: 8 is before"),
        (format!(r#"{header} {{"at": 0}} {{"at": 4000000000}}"#), "over the limit of 31 days"),
        (format!(r#"{header} {{"at": 0, "replicas": {{"7": 1}}}}"#), "replicas: there is no workload 7"),
        (format!(r#"{header} {{"at": 0, {workload}, "replicas": {{"1": 4000000000}}}}"#), "limit of 500000 pods"),
        (format!(r#"{header} {{"at": 0, {}}}"#, workload.replace("\"a\"", "5")), "workloads[0]: metadata.name"),
        (format!(r#"{header} {{"at": 0, "nodes": [{{"name": "x", "group": "a"}}]}}"#), "there is no group \"a\""),
        (format!("{header}\n{{\"at\": 0}}\nnonsense\n"), "not valid JSON: expected ident at line 3"),
    ] {
        let error = read(text.as_bytes()).err().unwrap_or_default();
        assert!(error.contains(message), "{text}: {error}");
    }
}
