#pragma once

#include <cstddef>
#include <cstdint>

// Input past these limits is refused. They keep every integer product within 64 bits and every
// command within seconds. docs/plan-file.md states them.
namespace meshwright::limits {

inline constexpr int64_t kFileBytes = int64_t{1} << 20;
inline constexpr int64_t kExpandedBytes = int64_t{1} << 22;  ///< With aliases written out.
inline constexpr int64_t kLogBytes = int64_t{1} << 26;  ///< A topology, a profile or a saved run.
inline constexpr int64_t kMeasurements = 256;           ///< Entries of `profile` and of `measured`.
inline constexpr int64_t kMerges = 64;                  ///< Mappings that `<<` brings into one.
inline constexpr int64_t kFaults = 50;     ///< Reading stops here: more is the wrong file.
inline constexpr double kQuantity = 1e24;  ///< Bytes, or bytes or FLOPs a second.
inline constexpr int64_t kExpressionTokens = 128;
inline constexpr int64_t kJsonLevels = 500;  ///< About where yaml-cpp stops too.

inline constexpr int64_t kRanks = int64_t{1} << 20;
inline constexpr int64_t kGpusPerNode = 1024;
inline constexpr int64_t kStages = 1024;
inline constexpr int64_t kStageMicroBatches = int64_t{1} << 22;  ///< pp × num_micro_batches
inline constexpr int64_t kActions = int64_t{1} << 19;            ///< In a listed schedule.
inline constexpr int64_t kDrawnPasses = int64_t{1} << 18;        ///< layers × num_micro_batches

// Of a program that is read from text. docs/program.md states them.
inline constexpr int64_t kProgramGroups = 4096;
inline constexpr int64_t kListedRanks = int64_t{1} << 24;  ///< Listed groups × ranks.
inline constexpr int64_t kProgramValues = int64_t{1} << 20;
inline constexpr int64_t kProgramInteger = int64_t{1} << 40;
inline constexpr int64_t kProgramOps = int64_t{1} << 26;  ///< In a step, of one rank of each class.
inline constexpr int64_t kRankClasses = 4096;
inline constexpr int64_t kClassVisits = int64_t{1} << 26;  ///< Of ranks, to find the classes.

inline constexpr int64_t kLayers = 4096;
inline constexpr int64_t kHeads = 4096;  ///< Also the size of one head.
inline constexpr int64_t kHidden = int64_t{1} << 20;
inline constexpr int64_t kFfn = int64_t{1} << 22;
inline constexpr int64_t kVocab = int64_t{1} << 24;
inline constexpr int64_t kExperts = 4096;
inline constexpr int64_t kExpertWidths = int64_t{1} << 26;  ///< Those of one layer, added up.
inline constexpr int64_t kChannels = 4096;
inline constexpr int64_t kPatch = 64;  ///< One side. Also a VAE's stride, and residual streams.
inline constexpr int64_t kLoraRank = 4096;

inline constexpr int64_t kSide = int64_t{1} << 20;  ///< Of a video or its latent.
inline constexpr int64_t kSamplingSteps = int64_t{1} << 20;
inline constexpr int64_t kSeqLen = int64_t{1} << 26;
inline constexpr int64_t kBatch = int64_t{1} << 24;
inline constexpr int64_t kSamples = int64_t{1} << 48;
inline constexpr int64_t kListedSamples = int64_t{1} << 24;  ///< Ids in one `ranks` report.

inline constexpr size_t kSizes = 16;  ///< Of a cluster, that `plan` compares.

}  // namespace meshwright::limits
