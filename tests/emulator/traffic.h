// Counts the memory traffic of a launch.
//
// Global memory moves in 32-byte sectors, and each sector counts once per launch. Shared memory has
// 32 banks of 4-byte words, each of which serves one word per pass. A request is the n-th execution
// of one access site by the lanes of a warp since they last synchronized.
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

static struct Counts { long long read, written, requests, conflicts; } counts;
struct Sector { bool is_read, is_written; };
static std::unordered_map<const char*, std::vector<Sector>> sectors;

struct Request { std::multiset<int> words; };
struct AccessSite { int execution_counts[32]; std::vector<Request> requests; };
static std::map<int, AccessSite> sites;

static void record_access(const char* array, long long offset, int size, int site_id, AccessType access, bool is_shared) {
  if (!is_shared) {
    std::vector<Sector>& array_sectors = sectors[array];
    if (array_sectors.size() <= offset / 32) array_sectors.resize(offset / 32 + 1);
    Sector& sector = array_sectors[offset / 32];
    if (access != WRITE && !sector.is_read) sector.is_read = true, counts.read += 32;
    if (access != READ && !sector.is_written) sector.is_written = true, counts.written += 32;
    return;
  }
  AccessSite& site = sites[site_id];
  int request_index = site.execution_counts[threadIdx.x & 31]++;
  if (site.requests.size() <= request_index) site.requests.emplace_back();
  std::multiset<int>& words = site.requests[request_index].words;
  // Lanes that read or write the same word share a pass; atomics are serialized.
  for (int word = offset / 4; word < (offset + size) / 4; word++)
    if (access == ATOMIC || !words.count(word)) words.insert(word);
}

static void on_warp_sync() {
  for (auto& [id, site] : sites)
    for (Request& request : site.requests) {
      int words_per_bank[32] = {}, passes = 0;
      for (int word : request.words) passes = std::max(passes, ++words_per_bank[word % 32]);
      counts.requests++, counts.conflicts += passes - (request.words.size() + 31) / 32;
    }
  sites.clear();
}

extern "C" void pop_traffic(Counts* out) { *out = counts, counts = {}, sectors.clear(); }
