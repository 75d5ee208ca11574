#ifndef BASE_LINK_TREE_H_
#define BASE_LINK_TREE_H_

#include <filesystem>
#include <map>
#include <string>

namespace polaris {

// The plan of a folder of links and small files, which stands in for an
// installed product. Paths are relative to its root. Of two entries with one
// path, or of which one would lie in the other, the first stays.
class LinkTree {
 public:
  void Link(const std::filesystem::path& path,
            const std::filesystem::path& target);
  // Links each entry of `source`, if that exists, from within `folder`.
  void LinkEntries(const std::filesystem::path& folder,
                   const std::filesystem::path& source);
  void Write(const std::filesystem::path& path, const std::string& text);

  // Returns the root, whose last part is `name`. The same plan has the same
  // root in each run. It is in the user's cache, or else under `temporary`.
  // Throws as std::filesystem does.
  std::filesystem::path Build(const std::string& name,
                              const std::filesystem::path& temporary) const;

 private:
  struct Entry {
    bool is_link;
    // The link's target, or the file's text.
    std::string content;
  };

  void Add(const std::filesystem::path& path, Entry entry);

  std::map<std::string, Entry> entries_;
};

}  // namespace polaris

#endif  // BASE_LINK_TREE_H_
