// The Cameras page: every camera of this node by group, then those of its peers.
//
// Tiles keep the configuration's order whatever their state, so that none moves under the pointer.

import { h, setBadge, setText } from "./dom.js";
import {
  buildCameraLink,
  formatCameraState,
  formatCount,
  formatFaultReason,
  formatTime,
} from "./format.js";
import { createPreview } from "./preview.js";
import { createStableList } from "./stable_list.js";

/** Upper bounds of the camera count for each tile size. */
const TILE_SIZES = [
  [1, "single"],
  [4, "large"],
  [12, "medium"],
  [Infinity, "small"],
];

function createCameraTile({ id }) {
  const preview = createPreview(id);
  const [name, badge] = [h("strong"), h("span.badge")];
  preview.element.append(badge);
  const element = h("a.tile", { href: buildCameraLink(id) }, preview.element, name);

  function update(camera) {
    element.dataset.state = camera.state;
    element.title =
      camera.state === "fault" ? formatFaultReason(camera.fault_reason) : (camera.name ?? id);
    setText(name, camera.name ?? id);
    setBadge(badge, camera.state, formatCameraState(camera));
    preview.update(camera);
  }
  return { element, update };
}

function createPeerTile() {
  const [name, badge] = [h("strong"), h("span.badge")];
  const element = h("div.tile.peer", name, badge);

  function update(camera) {
    // The last state of a lost peer says nothing about now, except that a latched alarm stands.
    const isCurrent = camera.isPeerOnline || camera.alarm_id;
    element.dataset.state = isCurrent ? camera.state : "fault";
    setText(name, camera.name ?? camera.id);
    setBadge(badge, element.dataset.state, isCurrent ? formatCameraState(camera) : "Unknown");
  }
  return { element, update };
}

function createSection({ isPeer }) {
  const [heading, detail, grid] = [
    h("h2"),
    h("span.muted"),
    h(isPeer ? "div.grid.peers" : "div.grid"),
  ];
  const titleRow = h("div.section-title", heading, detail);
  const renderTiles = createStableList(grid, isPeer ? createPeerTile : createCameraTile);

  function update(section) {
    titleRow.hidden = !section.title;
    setText(heading, section.title);
    setText(detail, section.detail);
    renderTiles(section.cameras.map((camera) => [camera.id, camera]));
  }
  return { element: h("section", titleRow, grid), update };
}

function listSections({ cameras, peers }) {
  const groups = Map.groupBy(cameras, (camera) => camera.group);
  const groupSections = [...groups].map(([group, members]) => [
    `group/${group}`,
    {
      title: group ?? (groups.size > 1 ? "No group" : ""),
      detail: formatCount(members.length, "camera"),
      cameras: members,
    },
  ]);
  const peerSections = peers.map((peer) => [
    `peer/${peer.node}`,
    {
      isPeer: true,
      title: `Peer ${peer.node}`,
      detail: `${peer.state === "unknown" ? "no heartbeat" : peer.state} since ${formatTime(peer.since)}`,
      cameras: peer.cameras.map((camera) => ({ ...camera, isPeerOnline: peer.state === "online" })),
    },
  ]);
  return [...groupSections, ...peerSections];
}

export function createCameraGridPage() {
  const element = h("div.camera-grid", { role: "region", ariaLabel: "Cameras" });
  const renderSections = createStableList(element, createSection);

  function update(state) {
    element.dataset.tileSize = TILE_SIZES.find(([maxCount]) => state.cameras.length <= maxCount)[1];
    renderSections(listSections(state));
  }
  return { element, update };
}
