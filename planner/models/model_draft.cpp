#include "planner/models/model_draft.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/spelling.h"

namespace meshwright {
namespace {

constexpr auto kPartNames = names("language", "vision", "audio", "transformer", "transformer_2",
                                  "text_encoder", "text_encoder_2", "image_encoder", "vae");

bool is_of_pipeline(std::string_view name) {
  return name == kSecondTransformer || std::ranges::count(kCostedNames, name) > 0;
}

/// Whether the model can have the part that `field` describes.
bool suits(const Field& field, std::string_view name, const ModelDraft& draft) {
  if (!draft.backbone || draft.backbone->is_diffusion() == is_of_pipeline(name)) return true;
  field.reject("input.value",
               fmt::format("a {} model has no part `{}`",
                           draft.backbone->is_diffusion() ? "diffusion" : "language", name),
               "remove it");
  return false;
}

/// Another family than that of `part` starts from its own defaults.
std::unique_ptr<Architecture> read_other_part(const Field& field, std::string_view name,
                                              std::unique_ptr<Architecture> part) {
  const auto among = family_names(name == kSecondTransformer ? "transformer" : name);
  if (among.empty()) {
    field.reject("input.unsupported", fmt::format("no family is a part `{}`", name), "remove it");
    return nullptr;
  }
  Section section(field);
  const Field family = part ? section["family"] : section.required("family", among.front());
  if (const auto index = family.choice(among); index && (!part || part->family != among[*index])) {
    part = families().at(among[*index]).make();
  }
  read_model_keys(section, part.get(), among);
  if (part) part->name = name;
  return part;
}

/// The keys at the top are those of both transformers, and a new second one starts as the first.
void read_second_transformer(const Field& model, const Field& own, ModelDraft& draft) {
  auto& second = draft.others[kSecondTransformer];
  if (second) {
    Findings reported;
    Section keys(model.reporting_to(reported));
    read_own_keys(keys, *second);
  } else if (own && draft.backbone) {
    second = copy_of_part(*draft.backbone);
  }
  if (own) second = read_other_part(own, kSecondTransformer, std::move(second));
}

void complete_part(const Field& field, Architecture& part) {
  // A size that is still 0 has been reported.
  if (part.heads > 0 && part.hidden > 0) part.complete(field);
  for (const ModelField& each : part.fields()) {
    const nlohmann::ordered_json value = each.write();
    if (value == true || value.is_object()) part.switched_on.push_back(each.name);
  }
}

}  // namespace

bool PartChoice::keeps(std::string_view name) const {
  return written ? std::ranges::count(*written, name) > 0 : !trains || !is_of_pipeline(name);
}

PartChoice read_part_choice(const Field& parts, bool trains) {
  PartChoice choice{.trains = trains};
  const auto items = parts.one_or_more();
  if (!items) return choice;
  std::vector<std::string_view>& written = choice.written.emplace();
  for (const Field& item : *items) {
    if (const auto index = item.choice(kPartNames)) written.push_back(kPartNames[*index]);
  }
  return choice;
}

void read_draft_keys(const Field& model, Section& section, ModelDraft& draft) {
  for (const std::string_view name : kEncoderNames) {
    if (const Field field = section[name]; field && suits(field, name, draft)) {
      draft.others[name] = read_other_part(field, name, std::move(draft.others[name]));
    }
  }
  for (const std::string_view name : kCostedNames) {
    if (const Field field = section[name]; field && suits(field, name, draft)) {
      draft.costed[name] = read_costed_part(field, name, std::move(draft.costed[name]));
    }
  }
  std::erase_if(draft.costed, [](const auto& each) { return !each.second; });
  // A `vae_stride` that is written beside the VAE is read after this, and wins.
  if (section["vae"]) take_vae_stride(draft);

  const Field second = section[kSecondTransformer];
  read_model_keys(section, draft.backbone.get());
  if (!second || suits(second, kSecondTransformer, draft)) {
    read_second_transformer(model, second, draft);
  }
  std::erase_if(draft.others, [](const auto& each) { return !each.second; });
}

void take_vae_stride(ModelDraft& draft) {
  const auto vae = draft.costed.find("vae");
  if (!draft.backbone || !draft.backbone->is_diffusion() || vae == draft.costed.end()) return;
  LatentStream& latents = draft.backbone->latents();
  Extent stride = vae->second->vae().value().stride;
  // The pipelines of image models make one token of 2 × 2 cells, by packing or by patching.
  if (latents.is_image) {
    stride[0] = 1;
    for (const size_t axis : {1U, 2U}) stride[axis] *= latents.patch[axis] == 1 ? 2 : 1;
  }
  latents.vae_stride = stride;
}

void keep_parts(const Field& parts, const PartChoice& choice, ModelDraft& draft) {
  std::vector<std::string_view> had{draft.backbone->name};
  const auto is_dropped = [&](const auto& each) {
    had.push_back(each.first);
    return !choice.keeps(each.first);
  };
  std::erase_if(draft.others, is_dropped);
  std::erase_if(draft.costed, is_dropped);
  if (!choice.written) return;
  for (const std::string_view name : *choice.written) {
    if (std::ranges::count(had, name) > 0) continue;
    parts.reject("input.value",
                 fmt::format("{} has no part `{}` that is modelled", quote(draft.name), name),
                 fmt::format("choose from: {}", fmt::join(had, ", ")));
    return;
  }
  if (choice.trains && choice.keeps(kSecondTransformer)) {
    parts.reject("input.value", "a step of training has one transformer, but `parts` names two",
                 "remove `transformer_2`; to train that one, name its own config.json");
  } else if (!choice.keeps(had.front())) {
    parts.reject("input.value",
                 fmt::format("`parts` leaves out `{}`, which the layout splits", had.front()),
                 "add it");
  }
}

Model complete_model(const Field& field, ModelDraft draft) {
  Model model{std::move(draft.name)};
  complete_part(field, *draft.backbone);
  for (auto& [name, part] : draft.others) {
    complete_part(field, *part);
    if (name == kSecondTransformer) {
      model.second_transformer = std::move(part);
    } else {
      part->join(field, *draft.backbone);
      model.parts.push_back(std::move(part));
    }
  }
  model.backbone_index = model.parts.size();
  model.parts.push_back(std::move(draft.backbone));
  for (const std::string_view name : kCostedNames) {
    const auto found = draft.costed.find(name);
    if (found == draft.costed.end()) continue;
    found->second->check_sizes(field);
    model.costed_parts.push_back(std::move(found->second));
  }
  return model;
}

}  // namespace meshwright
