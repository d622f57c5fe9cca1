//! Reads a crate's source into modules: what each defines, and every path that it writes. Code
//! under `#[cfg(test)]` is left out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, ImplItem, Item, ItemMod, Meta, UseTree, Visibility};

/// Gives a file's text, or `None` if there is no such file.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;
/// An index into the modules of one crate.
pub type ModuleId = usize;
pub const ROOT: ModuleId = 0;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    pub parent: Option<ModuleId>,
    pub children: BTreeMap<String, ModuleId>,
    pub items: Vec<Defined>,
    pub macros: Vec<String>,
    pub uses: Vec<Use>,
    /// The paths in its code, and in the arguments of its macros and attributes.
    pub paths: Vec<Vec<String>>,
    pub macro_calls: Vec<Vec<String>>,
}

pub struct Defined {
    pub name: String,
    pub is_private: bool,
}

pub struct Use {
    pub path: Vec<String>,
    /// The name that it brings into scope. A glob has none.
    pub name: Option<String>,
    pub is_private: bool,
}

pub fn read_crate(root: &Path, read: ReadFile) -> Vec<Module> {
    let mut modules = vec![Module { file: root.into(), ..Module::default() }];
    let folder = root.parent().unwrap().into();
    Reader { modules: &mut modules, id: ROOT, folder, read }.read_own_file();
    modules
}

/// Fills in one module, and adds those below it.
struct Reader<'a> {
    modules: &'a mut Vec<Module>,
    id: ModuleId,
    /// Where the files of the module's children are.
    folder: PathBuf,
    read: ReadFile<'a>,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        &mut self.modules[self.id]
    }

    fn read_own_file(&mut self) {
        let file = self.module().file.clone();
        let text = (self.read)(&file).unwrap_or_else(|| panic!("cannot read {file:?}"));
        let parsed = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.visit_file(&parsed);
    }

    fn read_child(&mut self, child: &ItemMod) {
        let (name, id) = (child.ident.to_string(), self.modules.len());
        let (mut folder, own_file) = (self.folder.join(&name), self.module().file.clone());
        let file = match stated_path(&child.attrs) {
            _ if child.content.is_some() => own_file,
            Some(path) => {
                let file = own_file.with_file_name(path);
                // A file that is named by a path has its children beside it, as `mod.rs` has.
                folder = file.parent().unwrap().into();
                file
            }
            None if (self.read)(&folder.join("mod.rs")).is_some() => folder.join("mod.rs"),
            None => folder.with_extension("rs"),
        };
        self.module().children.insert(name, id);
        self.modules.push(Module { file, parent: Some(self.id), ..Module::default() });
        let mut reader = Reader { modules: self.modules, id, folder, read: self.read };
        match &child.content {
            Some((_, items)) => items.iter().for_each(|item| reader.visit_item(item)),
            None => reader.read_own_file(),
        }
    }

    fn define(&mut self, name: &Ident, is_private: bool) {
        self.module().items.push(Defined { name: name.to_string(), is_private });
    }

    fn read_use(&mut self, mut path: Vec<String>, tree: &UseTree, is_private: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.read_use(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.read_use(path.clone(), tree, is_private);
                }
                return;
            }
            UseTree::Glob(_) => {
                return self.module().uses.push(Use { path, name: None, is_private });
            }
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        let name = name.or_else(|| path.last().cloned());
        self.module().uses.push(Use { path, name, is_private });
    }

    /// Macros are not expanded, so this finds what looks like a path, a call of another macro, or
    /// the definition of a type.
    fn read_tokens(&mut self, tokens: TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let (before, start) = (&tokens[..at], at);
            at += 1;
            match (before, token) {
                (_, TokenTree::Group(group)) => self.read_tokens(group.stream()),
                ([.., TokenTree::Ident(word)], TokenTree::Ident(name))
                    if word == "struct" || word == "enum" || word == "trait" =>
                {
                    self.define(name, false);
                }
                (_, TokenTree::Ident(first)) if !is_member_or_variable(before, first) => {
                    let path = path_at(&tokens[start..]);
                    at += 3 * (path.len() - 1);
                    match &tokens[at..] {
                        [mark, TokenTree::Group(_), ..] if is(mark, '!') => {
                            self.module().macro_calls.push(path);
                        }
                        // A lone name before a colon is a field's.
                        [TokenTree::Punct(colon), ..]
                            if colon.as_char() == ':'
                                && colon.spacing() == Spacing::Alone
                                && path.len() == 1 => {}
                        _ => self.module().paths.push(path),
                    }
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, definition) = match item {
            Item::Const(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Enum(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Fn(it) => (&it.attrs, Some((&it.sig.ident, &it.vis))),
            Item::Static(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Struct(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Trait(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Type(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Union(it) => (&it.attrs, Some((&it.ident, &it.vis))),
            Item::Impl(it) => (&it.attrs, None),
            Item::Macro(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => return,
        };
        if is_for_tests(attributes) {
            return;
        }
        if let Some((name, visibility)) = definition {
            self.define(name, is_private(visibility));
        }
        match item {
            Item::Mod(child) => self.read_child(child),
            Item::Use(it) => self.read_use(Vec::new(), &it.tree, is_private(&it.vis)),
            Item::Macro(it) => {
                self.module().macros.extend(it.ident.as_ref().map(Ident::to_string));
                self.visit_macro(&it.mac);
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.module().paths.push(segments(path));
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.module().macro_calls.push(segments(&call.path));
        self.read_tokens(call.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta {
            self.read_tokens(list.tokens.clone());
        }
    }
}

fn segments(path: &syn::Path) -> Vec<String> {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

/// The `a::b::c` that `tokens` start with.
fn path_at(tokens: &[TokenTree]) -> Vec<String> {
    let further = tokens[1..].chunks(3).map_while(|step| match step {
        [one, two, TokenTree::Ident(name)] if is(one, ':') && is(two, ':') => {
            Some(name.to_string())
        }
        _ => None,
    });
    [tokens[0].to_string()].into_iter().chain(further).collect()
}

/// Whether a name is not the start of a path, as in `a.name`, `$a::name` and `$name`.
fn is_member_or_variable(before: &[TokenTree], name: &Ident) -> bool {
    match before {
        [.., one, two] if is(one, '.') && is(two, '.') => false,
        [.., one, two] if is(one, ':') && is(two, ':') => true,
        [.., last] => is(last, '.') || (is(last, '$') && name != "crate"),
        [] => false,
    }
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn is_private(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Inherited)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.filter_map(|it| it.parse_args::<Ident>().ok()).any(|condition| condition == "test")
}

/// The value of `#[path = "..."]`.
fn stated_path(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}
