//! The public Rust API, as its sources declare it.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Result;
use syn::{
    Attribute, Fields, ImplItem, Item, Type, UseTree, Visibility, parse_quote, visit_mut::VisitMut,
};

/// Each library's exports are declared in its own sources, or in those of one that it builds on.
const MODULES: [(&str, &[&str]); 7] = [
    ("postrider/src/lib.rs", &[]),
    ("schema/src/lib.rs", &["schema"]),
    ("producer/src/lib.rs", &["producer"]),
    ("relay/src/lib.rs", &["relay"]),
    ("telemetry/src/lib.rs", &["telemetry"]),
    ("worker/src/lib.rs", &["worker", "internal/timetable/src"]),
    ("worker/src/testing.rs", &["worker/src/testing"]),
];

fn items_in(path: &Path) -> Result<Vec<Item>> {
    if path.is_dir() {
        let paths =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>>>()?;
        return Ok(paths.iter().map(|path| items_in(path)).collect::<Result<Vec<_>>>()?.concat());
    }
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    Ok(if is_rust { syn::parse_file(&fs::read_to_string(path)?)?.items } else { Vec::new() })
}

fn is_public(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_))
        && !attributes.contains(&parse_quote!(#[doc(hidden)]))
}

fn names_in(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => names_in(&path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(names_in).collect(),
        UseTree::Rename(alias) => vec![alias.rename.to_string()],
        UseTree::Name(name) => vec![name.ident.to_string()],
        _ => unreachable!("libraries export their items by their own names"),
    }
}

fn public_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Struct(item) if is_public(&item.vis, &item.attrs) => &item.ident,
        Item::Enum(item) if is_public(&item.vis, &item.attrs) => &item.ident,
        Item::Trait(item) if is_public(&item.vis, &item.attrs) => &item.ident,
        Item::Fn(item) if is_public(&item.vis, &item.attrs) => &item.sig.ident,
        Item::Impl(item) if is_public(&parse_quote!(pub), &item.attrs) => {
            let Type::Path(own) = &*item.self_ty else { return None };
            &own.path.segments.last()?.ident
        }
        _ => return None,
    };
    Some(name.to_string())
}

/// Leaves what a user's program can depend on.
struct Outline;

impl VisitMut for Outline {
    fn visit_attributes_mut(&mut self, attributes: &mut Vec<Attribute>) {
        attributes.retain(|attribute| {
            ["derive", "non_exhaustive", "cfg"].iter().any(|name| attribute.path().is_ident(name))
        });
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.clear();
    }

    fn visit_item_struct_mut(&mut self, item: &mut syn::ItemStruct) {
        let (open, private): (Vec<_>, Vec<_>) =
            item.fields.iter().cloned().partition(|field| is_public(&field.vis, &field.attrs));
        if !private.is_empty() {
            item.fields = Fields::Named(parse_quote!({ #(#open,)* private: _ }));
        }
        syn::visit_mut::visit_item_struct_mut(self, item);
    }

    fn visit_item_impl_mut(&mut self, item: &mut syn::ItemImpl) {
        item.items.retain(|member| match member {
            ImplItem::Fn(function) => is_public(&function.vis, &function.attrs),
            ImplItem::Const(constant) => is_public(&constant.vis, &constant.attrs),
            _ => true,
        });
        syn::visit_mut::visit_item_impl_mut(self, item);
    }
}

#[test]
fn the_rust_api_matches_its_snapshot() -> Result<()> {
    let (root, mut surface) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), String::new());
    for (module, sources) in MODULES {
        let (mut items, mut names) = (Vec::new(), Vec::new());
        for item in items_in(&root.join(module))? {
            match &item {
                Item::Use(export) if is_public(&export.vis, &export.attrs) => {
                    names.extend(names_in(&export.tree))
                }
                Item::Mod(inner) if is_public(&inner.vis, &inner.attrs) => {
                    names.push(inner.ident.to_string())
                }
                _ => {}
            }
        }
        for source in sources {
            items.extend(items_in(&root.join(source))?);
        }
        items.retain(|item| public_name(item).is_some_and(|name| names.contains(&name)));
        items.iter_mut().for_each(|item| Outline.visit_item_mut(item));
        items.retain(|item| !matches!(item, Item::Impl(block) if block.trait_.is_none() && block.items.is_empty()));
        items.sort_by_key(public_name);
        names.sort();
        let outline = prettyplease::unparse(&syn::File { shebang: None, attrs: Vec::new(), items });
        surface += &format!("// {module} exports {}\n{outline}\n", names.join(", "));
    }
    postrider_testbed::expect_surface("rust.txt", &surface);
    Ok(())
}

// The snapshot cannot show auto traits, which a private field can take away. The compiler can.
const _: () = {
    use postrider_producer as producer;
    use postrider_worker as worker;

    const fn keeps_auto_traits<T: Send + Sync + Unpin>() {}
    keeps_auto_traits::<(
        producer::NewTask,
        producer::NewEvent,
        producer::TaskRef,
        producer::Enqueued,
        producer::Error,
    )>();
    keeps_auto_traits::<(postrider_schema::Migrator, postrider_schema::Error)>();
    keeps_auto_traits::<(
        postrider_relay::Relay,
        postrider_relay::RelayBuilder,
        postrider_relay::Error,
    )>();
    keeps_auto_traits::<(postrider_telemetry::Telemetry, postrider_telemetry::TelemetryBuilder)>();
    keeps_auto_traits::<(
        worker::Worker,
        worker::WorkerBuilder<()>,
        worker::TaskContext<()>,
        worker::TaskError,
    )>();
    keeps_auto_traits::<(worker::Error, worker::Queue, worker::Schedule, worker::Subscription)>();
    keeps_auto_traits::<(worker::testing::TestWorker,)>();
};
