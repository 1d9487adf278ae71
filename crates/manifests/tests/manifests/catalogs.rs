//! Machine types, as spreadsheets and vendors write them.

use std::fs;

use manifests::Catalog;

const CLEAN: &str = "name,cpu,memory,price\nsmall,2,8,0.096\nhuge,96,1024,1.125\n";

fn read(name: &str, text: &str) -> Result<Catalog, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    Catalog::read(&path).map_err(|error| error.to_string())
}

#[test]
fn every_form_gives_the_same_types() {
    let clean = read("a.csv", CLEAN).unwrap();
    let huge = &clean.types[1];
    let size = &huge.template.as_ref().unwrap().allocatable;
    assert_eq!((&*huge.id, huge.price, size.cpu(), size.memory()), ("huge", Some(1.125), 96_000, 1 << 40));
    for form in [
        &format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        &format!("Prices, March\n\n{CLEAN},,,\nTotal,98,1032,1.221\n"),
        "sep=;\nName;vCPUs;RAM (GB);Price per hour\nsmall;2;8;0,096 €\nhuge;96;1.024;1,125 €\n",
        "API Name\tName\tInstance Memory\tvCPUs\tOn Demand\nsmall\tS\t8.0 GiB\t2 vCPUs\t$0.0960 hourly\nhuge\tH\t1,024 GiB\t96 vCPUs\t$1.1250 hourly",
        "name,cpu,memory,price\n,cores,MiB,$\nsmall,2,8192,0.096\nhuge,96,1048576,1.125",
        "type,cores,Memory (MiB),USD/month\nsmall,2000m,8192,70.08\nhuge,96,1Ti,8.2125E+02\n",
    ] {
        assert_eq!(read("a.csv", form).as_ref(), Ok(&clean), "{form}");
    }
    let yaml = "machineTypes:\n- {name: small, cpu: 2, memory: 8Gi, price: 0.096}\n- {name: huge, cpu: 96, memory: 1Ti, price: 1.125}";
    assert_eq!(read("a.yaml", yaml), Ok(clean));
}

#[test]
fn what_is_wrong_or_ambiguous_is_named() {
    for (rows, expected) in [
        ("a,2,8,\"1,125\"", r#"line 2: "1,125" under "price": it may be a fraction or thousands"#),
        ("a,2,8192,1", "give its unit"),
        ("a,2,8,0,096", "line 2 has more cells than there are headings"),
        ("a,2,8,-1", "write a price"),
        ("a,2,8,0", "above 0"),
        ("a,two,8,1", "it is not a number"),
        ("a,2,,1", "its memory is missing"),
        ("a,2,8,1\na,2,8,2", "line 3: a is there twice"),
        ("a,2,8,$1\nb,2,8,1 EUR", "several currencies"),
        ("a,2,8,n/a", "no machine type with a price"),
    ] {
        let message = read("a.csv", &format!("name,cpu,memory,price\n{rows}\n")).unwrap_err();
        assert!(message.contains("a.csv: ") && message.contains(expected), "{message}");
    }
    assert!(read("a.csv", "name,cpu,price\na,1,1").unwrap_err().ends_with("lacks memory"));
    assert!(read("a.yaml", "machineTypes: [{name: a, prize: 1}]").unwrap_err().contains("unknown field `prize`"));
    assert!(read("a.csv", &format!("{CLEAN}rare,1,1,\n")).unwrap().notes[0].ends_with("left out: line 4."));
}

#[test]
fn a_point_that_may_group_thousands_is_not_guessed() {
    for table in
        ["name;cpu;memory;price\na;2;8;140 €\nb;16;64;1.120 €", "name,cpu,memory,price per month\nb,16,64,1.120"]
    {
        assert!(read("a.csv", table).unwrap_err().contains("it may be a fraction or thousands"), "{table}");
    }
    assert!(read("a.csv", "name,cpu,memory,price\nb,16,64,1.120").is_ok());
}
