/** Calls `drag(dx, dy)`, `zoom(factor, x, y)` and `tap(event, target)` for a mouse, a pen or fingers. */
function onGestures(element, { drag, zoom, tap, wheelNeedsKey = false }) {
  const pointers = new Map();
  let [travelled, pressed] = [0, null];
  const centre = () => {
    const [a, b = a] = pointers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, apart: Math.hypot(a.x - b.x, a.y - b.y) };
  };
  const place = (event) => ({ x: event.clientX, y: event.clientY });

  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, place(event));
    pressed = event.target;
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const before = centre();
    pointers.set(event.pointerId, place(event));
    const after = centre();
    travelled += Math.hypot(after.x - before.x, after.y - before.y);
    // A finger that taps always moves a little.
    if (travelled < 5) return;
    drag(after.x - before.x, after.y - before.y);
    if (before.apart && after.apart) zoom(after.apart / before.apart, after.x, after.y);
  });
  element.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled < 5) tap(event, pressed);
  });
  element.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  const wheel = (event) => {
    // A pinch on a touchpad comes as the wheel with Ctrl.
    if (wheelNeedsKey && !event.ctrlKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), event.clientX, event.clientY);
  };
  element.addEventListener("wheel", wheel, { passive: false });
}

const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
