#include "taper/formats/io/shard_index.h"

#include "taper/formats/io/file.h"
#include "taper/formats/io/json.h"
#include "taper/formats/io/limits.h"

namespace taper::detail {

std::map<std::filesystem::path, std::vector<std::string>> read_shard_index(
    const std::filesystem::path& path) {
  const InputFile file(path);
  std::string reason;
  try {
    limits::description_bytes.check(file.size());
    const Json index = parse_json(file.read(0, file.size()));
    std::map<std::filesystem::path, std::vector<std::string>> shards;
    for (const auto& [name, value] : index.at("weight_map").get_ref<const Json::object_t&>()) {
      const auto& shard = value.get_ref<const std::string&>();
      if (shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
        fail<IoError>("the shard {:.200?} is not a file beside it", shard);
      shards[path.parent_path() / shard].push_back(name);
    }
    return shards;
  } catch (const Json::exception& error) {
    reason = reason_of(error);
  } catch (const IoError& error) {
    reason = error.what();
  }
  fail<IoError>("{} is not a valid index of shards: {}", path.string(), reason);
}

StateDict load_shards(const std::filesystem::path& index,
                      const std::function<StateDict(const std::filesystem::path&)>& load) {
  StateDict all;
  for (const auto& [path, names] : read_shard_index(index)) {
    StateDict shard = load(path);
    for (const std::string& name : names) {
      if (shard.contains(name)) continue;
      fail<IoError>("{} lacks {:.200?}, which {} puts there. Copy or download both again.",
                    path.string(), name, index.string());
    }
    all.merge(shard);
    if (!shard.empty()) {
      fail<IoError>("{:.200?} is in {} and in another shard. Copy or download them again.",
                    shard.begin()->first, path.string());
    }
  }
  return all;
}

}  // namespace taper::detail
