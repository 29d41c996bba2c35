use std::fs::{read, read_dir};

#[test]
fn no_seed_or_past_find_breaks_its_target() {
    let mut count = 0;
    for folder in read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/inputs")).unwrap() {
        let folder = folder.unwrap();
        let target = weir_fuzz::target(folder.file_name().to_str().unwrap()).unwrap();
        for input in read_dir(folder.path()).unwrap() {
            let path = input.unwrap().path();
            println!("{}", path.display());
            target(&read(path).unwrap());
            count += 1;
        }
    }
    assert!(count >= 6);
}
