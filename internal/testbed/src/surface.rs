/// Compares a part of the public surface with its file in `surface/`. `UPDATE_EXPECT=1` writes it.
pub fn expect_surface(file: &str, found: &str) {
    expect_test::expect_file![format!("{}/../../surface/{file}", env!("CARGO_MANIFEST_DIR"))]
        .assert_eq(found);
}
