//! Makes committed files visible.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use leat_core::{Context, Result};
use leat_objects::Store;
use serde::{Deserialize, Serialize};

use super::durable::{side_by_side, sync_folder};
use crate::files::input::if_found;
use crate::files::s3;
use crate::stored::Stored;

/// All paths are absolute.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub folder: PathBuf,
    pub renames: Vec<Rename>,
    /// The files of earlier runs that this commit removes.
    pub replaced: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Rename {
    pub staged: PathBuf,
    pub published: PathBuf,
}

impl Stored for Receipt {
    const NAME: &str = "file receipt";
    const VERSION: u8 = 1;
}

impl Receipt {
    /// The receipt for `folder`, if its staged files are there: the folder has then been moved or copied.
    fn followed_to(self, folder: &Path) -> Self {
        let moved =
            |path: &PathBuf| path.strip_prefix(&self.folder).map_or_else(|_| path.clone(), |rest| folder.join(rest));
        if folder == self.folder || !self.renames.iter().any(|rename| moved(&rename.staged).exists()) {
            return self;
        }
        let renames = self
            .renames
            .iter()
            .map(|rename| Rename { staged: moved(&rename.staged), published: moved(&rename.published) });
        Self {
            folder: folder.to_owned(),
            renames: renames.collect(),
            replaced: self.replaced.iter().map(moved).collect(),
        }
    }
}

/// `sink` is the folder that the job writes to now, if the job is at hand.
pub fn publish(receipt: &[u8], sink: Option<&Path>) -> Result<()> {
    let Receipt { folder, renames, replaced } =
        sink.into_iter().fold(Receipt::from_bytes(receipt)?, Receipt::followed_to);
    if let Some(url) = s3::url(&folder) {
        return publish_objects(&s3::bucket(url)?, &renames, replaced);
    }
    for Rename { staged, published } in &renames {
        // Without its staged name a file is published, and its reader may have taken it away since.
        if staged.try_exists().context(|| staged.display())? {
            let renamed =
                published.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(staged, published));
            // Another worker may be publishing the same receipt.
            if renamed.is_err() && staged.exists() {
                renamed.context(|| format!("cannot publish {}", published.display()))?;
            }
        }
    }
    sync_folders(renames.iter().map(|rename| &rename.published), &folder)?;
    for file in &replaced {
        if_found(fs::remove_file(file)).context(|| format!("cannot remove {}", file.display()))?;
        // This stops at the first partition folder that is not empty.
        _ = folders_of(file, &folder).filter(|&partition| partition != folder).try_for_each(fs::remove_dir);
    }
    sync_folders(&replaced, &folder)
}

/// Partitions go side by side, and the files of each in order, which a follower of changes relies on.
fn publish_objects(store: &Store, renames: &[Rename], replaced: Vec<PathBuf>) -> Result<()> {
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    renames.iter().for_each(|rename| partitions.entry(rename.published.parent()).or_default().push(rename));
    side_by_side(partitions.into_values().collect(), |renames| {
        renames.iter().try_for_each(|rename| store.rename(s3::key(&rename.staged), s3::key(&rename.published)))
    })?;
    side_by_side(replaced, |file| store.delete(s3::key(&file)))
}

/// Syncs the folders from each file up to `root`.
fn sync_folders<'a>(files: impl IntoIterator<Item = &'a PathBuf>, root: &'a Path) -> Result<()> {
    let folders: BTreeSet<&Path> = files.into_iter().flat_map(|file| folders_of(file, root)).collect();
    side_by_side(folders.into_iter().filter(|folder| folder.exists()).collect(), sync_folder)
}

fn folders_of<'a>(file: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    file.ancestors().skip(1).take_while(move |folder| folder.starts_with(root))
}
