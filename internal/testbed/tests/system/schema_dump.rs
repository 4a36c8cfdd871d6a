//! `schema/schema.sql` shows the schema as it is.

use postrider_testbed::Servers;

use crate::*;

const HEADING: &str = "\
-- The types, tables and indexes that the migrations add up to. Functions and views are in sql/.
-- A test generates this file; run it with UPDATE_EXPECT=1 after a migration.

";

#[tokio::test]
async fn schema_sql_is_current_and_every_table_has_a_comment() -> Result<()> {
    let bed = Bed::empty(Servers::shared()?, None).await?;
    postrider_schema::migrate(&bed.pool).await?;
    let uncommented = "select relname::text from pg_class
        where relnamespace = 'postrider'::regnamespace and relkind = 'r'
            and obj_description(oid) is null";
    assert_eq!(bed.column::<String>(uncommented).await?, [""; 0]);

    let dump = format!("set local search_path = postrider;\n{}", include_str!("schema_dump.sql"));
    let rows = sqlx::raw_sql(sqlx::AssertSqlSafe(dump)).fetch_all(&bed.pool).await?;
    let statements: Vec<String> = rows.iter().map(|row| sqlx::Row::get(row, 0)).collect();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schema/schema.sql");
    expect_test::expect_file![path].assert_eq(&(HEADING.to_owned() + &statements.join("\n")));
    Ok(())
}
